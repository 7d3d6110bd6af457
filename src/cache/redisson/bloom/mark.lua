-- Follows unchanged.lua. Further ARGV: 'begin' or 'end'. Returns whether the filter is filled.
if ARGV[3] == 'begin' then
  redis.call('SETBIT', KEYS[1], filled, 0)
  redis.call('SETBIT', KEYS[1], begun, 1)
elseif redis.call('GETBIT', KEYS[1], begun) == 1 then
  redis.call('SETBIT', KEYS[1], filled, 1)
end
return redis.call('GETBIT', KEYS[1], filled)

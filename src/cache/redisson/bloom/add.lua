-- Follows unchanged.lua. Further ARGV: offsets to set. Returns whether the filter is filled.
for i = 3, #ARGV do
  redis.call('SETBIT', KEYS[1], ARGV[i], 1)
end
return redis.call('GETBIT', KEYS[1], filled)

-- KEYS: the latch. ARGV: the count, then those of announce.lua, which comes next.
-- To Redisson, 0 means that the latch has opened, and 1 that it is closed.
local message = '1'
if ARGV[1] == '0' then
  redis.call('DEL', KEYS[1])
  message = '0'
else
  redis.call('SET', KEYS[1], ARGV[1])
end

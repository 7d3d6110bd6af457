-- KEYS: as for take.lua. ARGV: the token, then those of announce.lua, which comes next.
-- A semaphore that is gone stays gone, or the application could not set it up again.
if redis.call('SREM', KEYS[2], ARGV[1]) == 0 or redis.call('EXISTS', KEYS[1]) == 0 then
  return 0
end
local message = redis.call('INCRBY', KEYS[1], 1)

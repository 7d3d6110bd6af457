-- KEYS: the semaphore, the set of the permits that we have taken. ARGV: a token for this one.
-- Returns how many permits were free, and nothing if there is no such semaphore.
local free = tonumber(redis.call('GET', KEYS[1]))
if free and free > 0 then
  -- First, so that no permit is taken if it cannot be recorded.
  redis.call('SADD', KEYS[2], ARGV[1])
  redis.call('DECRBY', KEYS[1], 1)
end
return free

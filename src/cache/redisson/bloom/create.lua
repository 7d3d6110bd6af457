-- KEYS: the filter's bits, its config. ARGV: the bits, the hashes, the expected items, the rate.
-- Returns the bits and the hashes of the filter that is there afterwards.
if redis.call('EXISTS', KEYS[2]) == 0 then
  redis.call('HSET', KEYS[2], 'size', ARGV[1], 'hashIterations', ARGV[2],
    'expectedInsertions', ARGV[3], 'falseProbability', ARGV[4])
  -- Bits that have outlived their config were set by unknown rules.
  if redis.call('EXISTS', KEYS[1]) == 1 then
    redis.call('SETBIT', KEYS[1], ARGV[1], 0)
    redis.call('SETBIT', KEYS[1], string.format('%.0f', ARGV[1] + 1), 0)
  end
end
return redis.call('HMGET', KEYS[2], 'size', 'hashIterations')

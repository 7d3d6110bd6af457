-- KEYS: the leader's lock, its record. ARGV: the owner, the lease in ms, perhaps a new record.
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  return 0
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
if ARGV[3] then
  redis.call('SET', KEYS[2], ARGV[3])
end
return 1

-- KEYS: the lock. ARGV: its kind, the token, the lease in ms.
-- Returns nothing if the lock is taken, else the time to live of the other's hold.
if ARGV[1] == 'simple' then
  if redis.call('SET', KEYS[1], ARGV[2], 'NX', 'PX', ARGV[3]) then
    return false
  end
elseif redis.call('HLEN', KEYS[1]) == 0 then
  if ARGV[1] == 'read-write' then
    redis.call('HSET', KEYS[1], 'mode', 'write', ARGV[2], '1')
  else
    redis.call('HSET', KEYS[1], ARGV[2], '1')
  end
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
  return false
end
return redis.call('PTTL', KEYS[1])

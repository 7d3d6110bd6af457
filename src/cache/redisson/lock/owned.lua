-- Opens each script that only a lock's holder may run.
-- KEYS: the lock. ARGV: its kind, the token.
if ARGV[1] == 'simple' then
  if redis.call('GET', KEYS[1]) ~= ARGV[2] then
    return 0
  end
elseif redis.call('HEXISTS', KEYS[1], ARGV[2]) == 0 then
  return 0
end

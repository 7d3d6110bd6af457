-- KEYS: the keys, then perhaps a lock.
-- ARGV: the deadline in ms; 1 to write only keys that exist; the lock's type and token, or two
-- empty strings; then for each key one of these, where a TTL of 0 is none:
--   TTL text | "hash" TTL count name value ... | "none"
-- Returns the number of keys written, or -1 if it is too late.
local count = #KEYS
local now = redis.call('TIME')
if now[1] * 1000 + now[2] / 1000 >= tonumber(ARGV[1]) then
  return -1
end
if ARGV[3] ~= '' then
  local held = ARGV[3] == 'hash' and redis.call('HEXISTS', KEYS[count], ARGV[4]) == 1
    or ARGV[3] == 'string' and redis.call('GET', KEYS[count]) == ARGV[4]
  if not held then
    return -1
  end
  count = count - 1
end

local always, at, written = ARGV[2] == '0', 5, 0
for index = 1, count do
  local key, kind = KEYS[index], ARGV[at]
  local wanted = kind ~= 'none' and (always or redis.call('EXISTS', key) == 1)
  if kind == 'none' then
    redis.call('UNLINK', key)
    at = at + 1
  elseif kind == 'hash' then
    local last = at + 2 + ARGV[at + 2]
    if wanted then
      redis.call('UNLINK', key)
      for first = at + 3, last, 1000 do
        redis.call('HSET', key, unpack(ARGV, first, math.min(first + 999, last)))
      end
      if ARGV[at + 1] ~= '0' then
        redis.call('PEXPIRE', key, ARGV[at + 1])
      end
    end
    at = last + 1
  else
    if wanted and kind == '0' then
      redis.call('SET', key, ARGV[at + 1])
    elseif wanted then
      redis.call('SET', key, ARGV[at + 1], 'PX', kind)
    end
    at = at + 2
  end
  if wanted then
    written = written + 1
  end
end
return written

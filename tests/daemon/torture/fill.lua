-- Caches ARGV[1], unless the time in milliseconds has passed ARGV[2].
local now = redis.call('TIME')
if now[1] * 1000 + now[2] / 1000 < tonumber(ARGV[2]) then
    redis.call('SET', KEYS[1], ARGV[1])
end

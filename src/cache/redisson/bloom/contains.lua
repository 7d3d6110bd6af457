-- Follows unchanged.lua. Further ARGV: offsets. Returns the bit at each.
local bits = {}
for i = 3, #ARGV do
  bits[i - 2] = redis.call('GETBIT', KEYS[1], ARGV[i])
end
return bits

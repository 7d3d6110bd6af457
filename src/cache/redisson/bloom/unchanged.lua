-- Opens each script that relies on a filter's shape, and returns nothing if that has changed.
-- KEYS: the filter's bits, its config. ARGV: the bits, the hashes.
local shape = redis.call('HMGET', KEYS[2], 'size', 'hashIterations')
if shape[1] ~= ARGV[1] or shape[2] ~= ARGV[2] then
  return false
end
-- The offsets of the two marks, as text, since Lua may print a large number with an exponent.
local begun, filled = ARGV[1], string.format('%.0f', ARGV[1] + 1)

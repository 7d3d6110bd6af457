-- Follows owned.lua. Further ARGV: the message, then those of announce.lua, which comes next.
redis.call('DEL', KEYS[1])
local message = ARGV[3]

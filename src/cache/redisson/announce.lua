-- Closes each script that wakes waiters, by publishing its `message`.
-- The last two ARGV: the channel, and 1 if some may listen to the sharded one of that name.
-- A server that forbids or lacks either command must not fail what has been done by now.
redis.pcall('PUBLISH', ARGV[#ARGV - 1], message)
if ARGV[#ARGV] == '1' then
  redis.pcall('SPUBLISH', ARGV[#ARGV - 1], message)
end
return 1

-- KEYS: the leader's lock, its record, a command's message.
-- ARGV: the owner; the lease in ms; a holder to take the lock from; a message that has been dealt
-- with; perhaps a new record.
-- Returns who had the lock, and the message that waits.
local holder = redis.call('GET', KEYS[1]) or ''
if holder ~= '' and holder ~= ARGV[1] and holder ~= ARGV[3] then
  return { holder, '' }
end
-- A full Redis refuses SET, but not to a script that has already written.
redis.pcall('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
if ARGV[5] then
  redis.call('SET', KEYS[2], ARGV[5])
end
local message = redis.call('GET', KEYS[3]) or ''
if message ~= '' and message == ARGV[4] then
  redis.call('DEL', KEYS[3])
  message = ''
end
return { holder, message }

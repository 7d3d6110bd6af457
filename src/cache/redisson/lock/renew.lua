-- Follows owned.lua. Further ARGV: the lease in ms.
return redis.call('PEXPIRE', KEYS[1], ARGV[3])

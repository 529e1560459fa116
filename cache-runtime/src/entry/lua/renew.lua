-- Extends a lease that is still held. Never creates the key.
local token, lease_ms = ARGV[1], ARGV[2]
if not leased(token) then return 0 end

-- PEXPIRE comes first: after one write, a full server lets the script finish.
redis.call('PEXPIRE', key, lease_ms, 'GT')
redis.call('SETRANGE', key, BUSY_UNTIL, struct.pack('>I6', clock() + lease_ms))
return 1

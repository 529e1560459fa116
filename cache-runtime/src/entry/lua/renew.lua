-- Extends a lease that is still held. Never creates the key.
local token, lease_ms = ARGV[1], ARGV[2]
local kind = leased(token)
if not kind then return 0 end

-- PEXPIRE comes first: after one write, a full server lets the script finish.
-- A bare lease ends with its key, also if this term is shorter than the last. An old value may outlive it.
if kind == 'L' then
  redis.call('PEXPIRE', key, lease_ms)
else
  redis.call('PEXPIRE', key, lease_ms, 'GT')
end
redis.call('SETRANGE', key, BUSY_UNTIL, struct.pack('>I6', clock() + lease_ms))
return 1

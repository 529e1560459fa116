-- Takes the lease, if the key still holds what the caller saw, or nothing.
-- Returns the token ('' if another caller came first), and 1 if it replaced another Redis type.
local mode, seen, nonce, lease_ms, stamp = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

local found = head(18)
if mode ~= 'force' and found and found ~= '' and found ~= seen then return { '', 0 } end

-- The clock completes the token, so a delayed copy of this command can't revive a cancelled lease.
local now, micros = clock()
local token = nonce .. struct.pack('>I8', micros)

if mode == 'beside' and found == seen then
  redis.call('PEXPIRE', key, lease_ms, 'GT')
  redis.call('SETRANGE', key, 1, 'R' .. token .. struct.pack('>I6', now + lease_ms))
  return { token, 0 }
end

redis.call('SET', key, FORMAT .. 'L' .. token .. struct.pack('>I6I6I6', now + lease_ms, 0, 0) .. stamp, 'PX', lease_ms)
return { token, found and 0 or 1 }

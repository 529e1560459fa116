-- Gives up a lease. With a pause, the old value beside it stays, and nobody reloads it for that long.
-- Returns whether the old value is there to be served.
local token, pause_ms = ARGV[1], ARGV[2]
local kind, usable_until = leased(token)
if not kind then return 0 end

local now = clock()
if kind == 'L' or not pause_ms or now + 1 >= usable_until then
  redis.call('UNLINK', key)
  return 0
end

-- Renewals may have pushed the expiry past the value's own. A shorter one can remove the key at once.
redis.call('PEXPIREAT', key, string.format('%d', usable_until))
if redis.call('PTTL', key) < 0 then return 0 end
redis.call('SETRANGE', key, 1, 'V' .. token .. struct.pack('>I6', now + pause_ms))
return 1

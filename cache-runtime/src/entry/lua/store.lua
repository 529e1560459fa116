-- Stores a value, if its lease is still held. Returns whether it did.
local token, fresh_ms, stale_ms, stamp, value = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
if not leased(token) then return 0 end

local fresh_until = clock() + fresh_ms
local usable_until = fresh_until + stale_ms
local times = struct.pack('>I6I6I6', 0, fresh_until, usable_until)
redis.call('SET', key, FORMAT .. 'V' .. token .. times .. stamp .. value, 'PXAT', string.format('%d', usable_until))
return 1

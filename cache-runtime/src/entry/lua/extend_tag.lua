-- Makes a tag outlive an entry. Extending it drops local copies, so that is done rarely and by a lot.
local needed_ms, extended_ms = tonumber(ARGV[1]), ARGV[2]

local left_ms = redis.call('PTTL', KEYS[1])
if left_ms ~= -2 and left_ms < needed_ms then redis.call('PEXPIRE', KEYS[1], extended_ms) end
return 0

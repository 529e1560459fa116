-- Raises a counter (see take.lua) to at least `floor`. Answers whether it knows the counter's format.
local counter = KEYS[1]
local floor, expiry = tonumber(ARGV[1]), ARGV[2]

local format, last = unpack(redis.call('HMGET', counter, 'v', 'last'))
if format and format ~= '1' then
  return 0
end
redis.call('HSET', counter, 'v', 1, 'last', math.max(tonumber(last) or 0, floor))
if expiry ~= '' then
  redis.call('EXPIREAT', counter, expiry)
end
return 1

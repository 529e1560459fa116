-- Stops a request that arrives after its resent copy. That copy may have been refused, which leaves no
-- other trace, and the caller has gone by its answer.
local resent, copy = table.remove(KEYS), tonumber(table.remove(ARGV))
if copy < tonumber(redis.call('GET', resent) or 0) then return 'overtaken' end
if copy > 0 then redis.call('SET', resent, copy, 'PX', 3600000) end


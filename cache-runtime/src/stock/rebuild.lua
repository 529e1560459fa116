-- Prepares a sale for sale.lua to open: the lease that lets one process read the database, and the
-- draft in which the earlier buyers gather. Answers with a word.
local sale, draft, lease = unpack(KEYS)
local action, request, lifetime = ARGV[1], ARGV[2], ARGV[3]

if action == 'draft' then
  redis.call('HSET', draft, unpack(ARGV, 4))
  redis.call('PEXPIRE', draft, lifetime)
  return 'done'
end

local holder = redis.call('GET', lease)
if action == 'acquire' then
  if redis.call('HEXISTS', sale, 'format') == 1 then return 'unchanged' end
  if holder and holder ~= request then return 'busy' end
  redis.call('SET', lease, request, 'PX', lifetime)
elseif holder == request then
  -- A lifetime of zero gives the lease up.
  redis.call('PEXPIRE', lease, lifetime)
end
return 'done'

-- Looks at one reservation, or ends it. Answers with the reservation as it then stands.
-- A worker's decision also names what it decided on, from `decided_generation` on.
local action, id, decided_generation, entry, attempts, reason = unpack(ARGV)
local r = find(id)
if not r then return false end
-- Redis lost that reservation, and a repeat of its request got the same id in a later sale.
if decided_generation and decided_generation ~= r.generation then return false end

if action == 'confirm' and HELD[r.state] then
  finish(r, 'confirmed')
elseif action == 'release' and (r.state == 'queued' or r.state == 'aside') then
  finish(r, 'released')
elseif action == 'reject' and HELD[r.state] and r.entry == entry and r.attempts == attempts then
  -- Only from the latest attempt: an earlier one can't know that no order is being written.
  finish(r, 'rejected', reason)
elseif action == 'requeue' and r.state == 'aside' and not is_done then
  -- Sent only behind fence.lua.
  enqueue(r, 0)
  redis.call('ZREM', KEYS[ASIDE], id)
  note('done')
end
return encode(r)

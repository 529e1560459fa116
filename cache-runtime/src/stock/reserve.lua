-- Takes units and queues the reservation. It stands alone because it is the hot path;
-- ledger.lua describes what it stores.
--
-- Answers with the reservation, or "<refusal> <units>", or "sweep" if overdue holds could change
-- the answer: the caller then has them returned, and asks again.
local call = redis.call
local sale, queue, buyers, holds, forget = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local id, buyer, quantity = ARGV[1], ARGV[2], ARGV[3]
-- `again` is absent from a first copy, and else "resent" or "swept".
local request, again = 'q:' .. (ARGV[4] or id), ARGV[5]

local field = 'r:' .. id
local format, generation, open, limit, hold, remaining, answer, refused =
  unpack(call('HMGET', sale, 'format', 'generation', 'open', 'limit', 'hold', 'remaining', field, request))
if format and format ~= '1' then
  return redis.error_reply('ERR the sale was stored by a newer version of this library')
end
if refused then return refused end

local now
if answer or again or (hold and hold ~= '0') then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

local refusal
if not answer and open ~= '1' then
  refusal = 'not-on-sale 0'
elseif not answer then
  local wanted, left = tonumber(quantity), tonumber(remaining)
  if wanted > left then
    refusal = left == 0 and 'sold-out 0' or 'fewer-left ' .. remaining
  end
  -- Most buyers are new, and one command both shows that and counts their units.
  if limit ~= '0' and (refusal or wanted > tonumber(limit) or call('HSETNX', buyers, buyer, quantity) == 0) then
    local allowed = limit - (call('HGET', buyers, buyer) or 0)
    if wanted > allowed then
      refusal = string.format('limit-reached %d', math.max(allowed, 0))
    elseif not refusal then
      call('HINCRBY', buyers, buyer, quantity)
    end
  end
  if not refusal then
    local entry, deadline = call('XADD', queue, '*', 'id', id), '0'
    if hold ~= '0' then
      deadline = string.format('%d', now + hold)
      call('ZADD', holds, deadline, id)
    end
    answer = 'queued ' .. generation .. ' ' .. quantity .. ' ' .. deadline .. ' 0 ' .. entry .. ' ' .. buyer
    call('HSET', sale, field, answer, 'remaining', string.format('%d', left - wanted))
    return answer
  end
end

if now and again ~= 'swept' and call('ZCOUNT', holds, '-inf', string.format('%d', now)) > 0 then
  return 'sweep'
end
-- An earlier copy may still be on its way, and must not buy for someone who has been told no.
if refusal and again then
  call('HSET', sale, request, refusal)
  call('ZADD', forget, string.format('%d', now + 3600000), request)
end
return answer or refusal

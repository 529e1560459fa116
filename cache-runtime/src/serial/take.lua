-- Takes numbers from a counter. Answers {status, text, number}.
--
-- The counter is a hash. `v` is its format, and `last` the last number taken. With a checkpoint:
--   limit     the end of the block: the numbers above `last`, up to here, are nobody else's
--   replid    the incarnation of the server that the block was given to
--   epoch     names a stretch of time in which this hash has lost no write
--   refiller  the request that is fetching a block, since `refill_at`
local counter, memory = KEYS[1], KEYS[2]
local request, remember_ms = ARGV[1], ARGV[2]
local from, till, expiry = tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
local count, highest = tonumber(ARGV[6]), tonumber(ARGV[7])
local head, width, tail = ARGV[8], ARGV[9], ARGV[10]
local checkpointed = ARGV[11] == '1'
local block_epoch, block_above, block_end = ARGV[12], tonumber(ARGV[13]), tonumber(ARGV[14])

local LEASE_MS = 2000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local remembered = redis.call('GET', memory)
local format, last, limit, replid, epoch, refiller, refill_at = unpack(
  redis.call('HMGET', counter, 'v', 'last', 'limit', 'replid', 'epoch', 'refiller', 'refill_at'))
if format and format ~= '1' then
  return {'unknown format', '', 0}
end
last, limit = tonumber(last) or 0, tonumber(limit) or 0

local function save(...)
  redis.call('HSET', counter, 'v', 1, ...)
  if expiry ~= '' then
    redis.call('EXPIREAT', counter, expiry)
  end
end

-- A restart or a promotion changes this id, and either may have lost writes.
local current_replid = checkpointed
  and assert(string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)'), 'INFO shows no master_replid')
local trusted = checkpointed and replid == current_replid

-- The block was reserved after its epoch began, so if any of it has been used, `limit` shows that.
if trusted and block_epoch == epoch and block_end > limit then
  if block_above > limit then
    last = math.max(last, block_above)
  end
  limit, refiller = block_end, false
  save('last', last, 'limit', limit)
  redis.call('HDEL', counter, 'refiller', 'refill_at')
end

if remembered then
  return {'taken', remembered, 0}
end
if now < from * 1000 or now >= till * 1000 then
  return {'wrong date', '', now}
end
if last + count > highest then
  return {'full', '', math.max(highest - last, 0)}
end

if checkpointed and not trusted then
  -- With the time in it, not even a late copy of this command can begin the same epoch again.
  epoch, limit, refiller = request .. ':' .. time[1] .. ':' .. time[2], last, false
  save('last', last, 'limit', limit, 'replid', current_replid, 'epoch', epoch)
end
if checkpointed and last + count > limit then
  -- The lease spares the database a crowd. Uniqueness doesn't rest on it.
  if refiller and refiller ~= request and math.abs(now - refill_at) < LEASE_MS then
    return {'wait', '', 0}
  end
  save('refiller', request, 'refill_at', now)
  return {'refill', epoch, math.max(last, limit)}
end

local number = head .. string.format('%0' .. width .. 'd', last + 1) .. tail
save('last', last + count)
redis.call('SET', memory, number, 'PX', remember_ms)
return {'taken', number, 0}

-- Stores a value, if its lease is still held or has only been taken over. Answers with Redis's clock if it did,
-- and with 0 if not. On some servers every miss runs this, so it has its own loop, and a short way for the usual lease.
local replies, last_life, times, expiry = {}

for n = 1, #KEYS do
  local token, life, stamp_and_body = ARGV[3 * n - 2], ARGV[3 * n - 1], ARGV[3 * n]
  local reply = 0
  if redis.pcall('GETRANGE', KEYS[n], '0', '17') ~= '\1L' .. token then
    -- A takeover keeps the first half of the token. An eviction or an update keeps nothing.
    local is_read, problem, holder = pcall(lease, n)
    token = holder and string.sub(holder, 1, 8) == string.sub(token, 1, 8) and holder
    if not is_read then reply = as_reply(problem) end
  end

  if token then
    -- Callers who are ready together mostly have the same `ttl`.
    if life ~= last_life then
      local fresh_ms, stale_ms, older_until = struct.unpack('>I8I8I8', life)
      local fresh_until = clock(n) + fresh_ms
      times = struct.pack('>I6I6I6', 0, fresh_until, fresh_until + stale_ms)
      expiry, last_life = string.format('%d', math.max(fresh_until + stale_ms, older_until)), life
    end
    reply = redis.pcall('SET', KEYS[n], '\2V' .. token .. times .. stamp_and_body, 'PXAT', expiry)
    if reply.ok then reply = clock(n) end
  end
  replies[n] = reply
end
return replies

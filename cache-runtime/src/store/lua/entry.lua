-- What the entry scripts share. protocol/format.rs gives the layout.
--
-- Each script serves all the callers who were ready together. Every caller adds one key and the same
-- number of arguments, and gets one item of the reply: an error there concerns that caller alone.
local TOKEN_AT, BUSY_UNTIL_AT = '2', '18'

-- Redis's clock in milliseconds, for the nth key, which holds a lease or a tag.
local millis
local function clock(n)
  millis = millis or time_by_command() or time_by_expiry(n)
  if not millis then
    -- Another client has removed the key's expiry.
    redis.call('PEXPIRE', KEYS[n], '2000')
    millis = time_by_expiry(n)
  end
  return millis
end

-- The first 36 bytes of the nth key: '' if there is none, and nil if it holds another Redis type.
local function head(n)
  local bytes = redis.pcall('GETRANGE', KEYS[n], '0', '35')
  if type(bytes) == 'string' then return bytes end
  if not bytes then return '' end
  if not string.find(bytes.err, 'WRONGTYPE') then error(bytes) end
end

-- The kind, token and end of life of the nth key's lease, if it has one.
local function lease(n)
  local bytes = head(n)
  if not bytes or #bytes < 36 then return end
  local format, kind, token, usable_until = struct.unpack('>c1c1c16xxxxxxxxxxxxI6', bytes)
  if (format == '\1' or format == '\2') and kind ~= 'V' then return kind, token, usable_until end
end

-- Makes the nth key's lease last this long from now.
local function prolong(n, kind, lease_ms)
  -- PEXPIRE comes first: after one write, a full server lets the script finish.
  -- A bare lease ends with its key, also if this term is shorter than the last. An old value may outlive it.
  local left_ms = kind == 'L' and 0 or redis.call('PTTL', KEYS[n])
  redis.call('PEXPIRE', KEYS[n], string.format('%d', math.max(left_ms, tonumber(lease_ms))))
  -- A bare lease keeps the bytes that it was written with, because a store may compare them. They are written
  -- again because a takeover, or a renewal by the previous release, may have put a time there.
  local busy_until = kind == 'L' and string.rep('\255', 6) or struct.pack('>I6', clock(n) + lease_ms)
  redis.call('SETRANGE', KEYS[n], BUSY_UNTIL_AT, busy_until)
end

-- What `pcall` caught, as an item of the reply.
local function as_reply(problem)
  return type(problem) == 'table' and problem or redis.error_reply(problem)
end

-- Calls `serve(n, arguments…)` for each caller.
local function for_each_caller(serve)
  local replies, width = {}, #ARGV / #KEYS
  for n = 1, #KEYS do
    local ok, reply = pcall(serve, n, unpack(ARGV, (n - 1) * width + 1, n * width))
    replies[n] = ok and reply or as_reply(reply)
  end
  return replies
end

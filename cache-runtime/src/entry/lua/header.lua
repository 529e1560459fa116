-- What the entry scripts share. format.rs gives the layout.
local key = KEYS[1]
local FORMAT, BUSY_UNTIL = '\1', 18

-- Redis's clock, in milliseconds and in microseconds.
local function clock()
  local time = redis.call('TIME')
  local micros = time[1] * 1000000 + time[2]
  return math.floor(micros / 1000), micros
end

-- The first bytes of the entry: '' if there is none, nil if the key holds another Redis type.
local function head(length)
  local bytes = redis.pcall('GETRANGE', key, 0, length - 1)
  if type(bytes) == 'string' then return bytes end
  if not string.find(bytes.err, 'WRONGTYPE') then error(bytes) end
end

-- The kind and end of life of the entry, if the lease with this token still holds it.
local function leased(token)
  local bytes = head(36)
  if not bytes or #bytes < 36 then return end
  local format, kind, holder, _, _, usable_until = struct.unpack('>c1c1c16I6I6I6', bytes)
  if format == FORMAT and kind ~= 'V' and holder == token then return kind, usable_until end
end

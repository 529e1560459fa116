-- Gives a tag's token, starting a new life with the caller's if it has none. A new token matches no entry.
-- A token ends with when it was made: the last 32 bits of Redis's clock in microseconds, rounded up.
-- The answer is the token, and then that clock now, rounded down. It is 0 for a key that isn't the cache's.
local function micros(millis)
  return struct.pack('>I4', millis * 1000 % 2 ^ 32)
end

-- `eras` is empty, or the two marks of the current era.
return for_each_caller(function(n, new_token, life_ms, eras)
  local token = tag_token(n)
  if not token then return 0 end
  local era = string.sub(token, 9, 12)
  if token == '' or eras ~= '' and era ~= string.sub(eras, 1, 4) and era ~= string.sub(eras, 5, 8) then
    redis.call('SET', KEYS[n], new_token, 'PX', life_ms)
    token = string.sub(new_token, 1, 12) .. micros(clock(n) + 1)
    redis.call('SETRANGE', KEYS[n], '0', token)
  end
  return token .. micros(clock(n))
end)

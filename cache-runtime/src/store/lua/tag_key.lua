-- What the tag scripts share. Without a namespace, `tag:rust` may be a key of the application's own.

-- Whether the bytes are UTF-8 with no control character but tabs and line ends. `Token::of_tag` has the same rule.
local function is_text(bytes)
  bytes = string.gsub(bytes, '[\194-\223][\128-\191]', '')
  bytes = string.gsub(bytes, '[\224-\239][\128-\191][\128-\191]', '')
  bytes = string.gsub(bytes, '[\240-\244][\128-\191][\128-\191][\128-\191]', '')
  return not string.find(bytes, '[^\t\n\r -~]')
end

-- The token in the nth key: '' if there is no such key, and nil if the cache didn't write it.
local function tag_token(n)
  local bytes = head(n)
  if bytes == '' and redis.call('PTTL', KEYS[n]) == -2 then return '' end
  if bytes and #bytes == 16 and not is_text(bytes) then return bytes end
end


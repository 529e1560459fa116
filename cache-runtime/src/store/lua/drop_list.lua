-- Deletes a list of dependencies, unless a later load has written another in its place.
return for_each_caller(function(n, token)
  if string.sub(head(n) or '', 1, 16) == token then redis.call('UNLINK', KEYS[n]) end
  return 0
end)

-- Deletes a tag. An absent one gets the command too, because a fill counts deletions.
return for_each_caller(function(n)
  if tag_token(n) then redis.call('UNLINK', KEYS[n]) end
  return 0
end)

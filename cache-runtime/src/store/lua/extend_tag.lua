-- Makes a tag outlive an entry. Extending it drops local copies, so that is done rarely and by a lot.
return for_each_caller(function(n, needed_ms, extended_ms)
  local left_ms = redis.call('PTTL', KEYS[n])
  if left_ms ~= -2 and left_ms < tonumber(needed_ms) and tag_token(n) then redis.call('PEXPIRE', KEYS[n], extended_ms) end
  return 0
end)

-- Judges a guess at a code (see issue.lua). `memory` keeps a verdict that changed something.
local CODE, MEMORY = 1, 2
local guess, remember_ms, current_era = ARGV[1], ARGV[2], ARGV[3]

local remembered = redis.call('GET', KEYS[MEMORY])
if remembered then
  return remembered
end

local format, digest, guesses, era = unpack(redis.call('HMGET', KEYS[CODE], 'v', 'digest', 'guesses', 'era'))
-- A code from before a restart or a failover may have been used since.
if not format or era and current_era ~= '' and era ~= current_era then
  return 'no code'
end
if format ~= '1' then
  return 'unknown format'
end
if tonumber(guesses) <= 0 then
  return 'too many'
end

-- Written first, so that a server that can't count wrong guesses refuses right ones too.
local verdict = guess == digest and 'accepted' or 'wrong'
redis.call('SET', KEYS[MEMORY], verdict, 'PX', remember_ms)
if verdict == 'accepted' then
  redis.call('DEL', KEYS[CODE])
else
  redis.call('HINCRBY', KEYS[CODE], 'guesses', -1)
end
return verdict

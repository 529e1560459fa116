-- Counts a send and stores its code, unless the recipient has had too many. Answers {status, milliseconds to wait}.
--
-- `code` is a hash: `v` is its format, `digest` stands for the code, and `guesses` are those left.
-- It has an `era` if the server can lose writes. With an empty digest, only the send is counted.
-- `sends` holds the request id of each send, scored by its time.
local CODE, SENDS, CLOCK = 1, 2, 3
local request, remember_ms = ARGV[1], tonumber(ARGV[2])
local digest, valid_ms, guesses = ARGV[3], ARGV[4], ARGV[5]
local max_sends, window_ms, pause_ms = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local era = ARGV[9]

if redis.call('ZSCORE', KEYS[SENDS], request) then
  return {'issued', 0}
end

local now = clock(CLOCK)

-- How long until the nth latest send is `age` old.
local function wait(nth, age)
  local sent = redis.call('ZRANGE', KEYS[SENDS], -nth, -nth, 'WITHSCORES')[2]
  return sent and sent + age - now or 0
end

local for_limit, for_pause = wait(max_sends, window_ms), pause_ms > 0 and wait(1, pause_ms) or 0
if for_limit > 0 then
  return {'too many', math.max(for_limit, for_pause)}
end
if for_pause > 0 then
  return {'too soon', for_pause}
end

-- A full server refuses a script only if its first write needs memory, so the trimming comes later.
local keep_ms = math.max(window_ms, pause_ms, remember_ms)
redis.call('ZADD', KEYS[SENDS], now, request)
redis.call('ZREMRANGEBYSCORE', KEYS[SENDS], '-inf', now - keep_ms)
redis.call('PEXPIRE', KEYS[SENDS], keep_ms)
if digest == '' then
  return {'issued', 0}
end
redis.call('DEL', KEYS[CODE])
redis.call('HSET', KEYS[CODE], 'v', 1, 'digest', digest, 'guesses', guesses)
if era ~= '' then
  redis.call('HSET', KEYS[CODE], 'era', era)
end
redis.call('PEXPIRE', KEYS[CODE], valid_ms)
return {'issued', 0}

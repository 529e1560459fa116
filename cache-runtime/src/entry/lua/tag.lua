-- Gives a tag's token, making one if it has none. A new token matches no entry.
local nonce, life_ms = ARGV[1], ARGV[2]

local token = head(17)
if token and #token == 16 then return token end

local _, micros = clock()
token = nonce .. struct.pack('>I8', micros)
redis.call('SET', key, token, 'PX', life_ms)
return token

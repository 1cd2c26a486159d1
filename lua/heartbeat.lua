-- Shows that Redis takes writes, which PING does not, and counts the gateways that use it.
--   KEYS[1]  the gateways: a sorted set, scored by when each was last seen, in milliseconds
--   ARGV     this gateway's name; for how many milliseconds a silent one still counts
--   reply    the time in seconds and microseconds, the number of gateways

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local key, name, patience = KEYS[1], ARGV[1], ARGV[2]

local kind = redis.call("TYPE", key).ok
if kind ~= "zset" and kind ~= "none" then
  redis.call("DEL", key)
end
-- First, since a full Redis lets a script go on once it has written.
redis.call("ZADD", key, string.format("%.0f", now), name)
redis.call("PEXPIRE", key, patience)
redis.call("ZREMRANGEBYSCORE", key, "-inf", string.format("%.0f", now - patience))

return { tonumber(time[1]), tonumber(time[2]), redis.call("ZCARD", key) }

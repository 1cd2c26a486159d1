-- Shows that Redis can do our work, which PING does not, and counts the gateways that use it.
--   KEYS   the gateways: a sorted set, scored by when each was last seen; our receipt; a scratch key
--   ARGV   this gateway's name; for how many milliseconds a silent one still counts
--   reply  the time in seconds and microseconds, the number of gateways, the receipt

local call = redis.call
local gateways, receipt, scratch = KEYS[1], KEYS[2], KEYS[3]
local name, patience = ARGV[1], ARGV[2]

-- First, since a full Redis lets a script go on once it has written.
call("SET", scratch, "", "EX", "1")
-- Every other command of the batch script, so that an ACL that lacks one fails here and not there.
call("SETRANGE", scratch, "0", "")
call("EXPIRE", scratch, "1")
call("DEL", scratch)
call("ZREM", scratch, "")
call("ZRANGE", scratch, "0", "0")
call("ZRANGEBYSCORE", scratch, "0", "0")

local time = call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if type(redis.pcall("ZCARD", gateways)) ~= "number" then
  call("DEL", gateways)
end
call("ZADD", gateways, string.format("%.0f", now), name)
call("EXPIRE", gateways, string.format("%.0f", math.ceil(patience / 1000)))
call("ZREMRANGEBYSCORE", gateways, "-inf", string.format("%.0f", now - patience))

local serial = tonumber(call("MGET", receipt)[1] or "") or false
return { tonumber(time[1]), tonumber(time[2]), call("ZCARD", gateways), serial }

-- Shows that Redis can do our work, which PING does not, and counts the gateways that use it.
--   KEYS   the gateways: a sorted set, scored by when each was last seen; our receipt; a scratch key;
--          the time since which Redis has served the fleet without a break
--   ARGV   this gateway's name; for how many seconds to keep its receipt
--   reply  the time in microseconds, the number of gateways

local call = redis.call
local gateways, receipt, scratch, uptime = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local name, receipt_life = ARGV[1], ARGV[2]

-- For how many milliseconds a silent gateway still counts as one of the fleet.
local MEMBERSHIP = 2400
-- So many seconds without any heartbeat are a break. A slot's lease outlasts a shorter one.
local BREAK = "4"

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
call("EXPIRE", gateways, string.format("%.0f", math.ceil(MEMBERSHIP / 1000)))
call("ZREMRANGEBYSCORE", gateways, "-inf", string.format("%.0f", now - MEMBERSHIP))

call("EXPIRE", receipt, receipt_life)

local micros = time[1] * 1000000 + time[2]
local since = math.min(tonumber(call("MGET", uptime)[1]) or micros, micros)
call("SET", uptime, string.format("%.0f", since), "EX", BREAK)
return { micros, call("ZCARD", gateways) }

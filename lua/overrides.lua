-- Operators' bans and plans, kept so that a gateway can ask for what has changed.
--   KEYS   the records: a hash by id, with the fields epoch, version and floor;
--          their ids, scored by version; their ids, scored by when they end
--   ARGV   "read", a version
--          "put" or "lift", an id, its record, its microseconds (0: for good), the most records
--   reply  to read: the time, epoch, version, floor, and a page of (version, end, record)
--          to put and lift: 1, or 0 if there is no room
-- A lifted override stays for a while as a record that says so. `floor` is the newest version that
-- has been deleted: a gateway that has not seen that far must read everything again.

local call = redis.call
local records, versions, ends = KEYS[1], KEYS[2], KEYS[3]
local PAGE, PRUNE = 250, 50

local function whole(number)
  return string.format("%.0f", number)
end

local time = call("TIME")
local now = time[1] * 1000000 + time[2]
local head = call("HMGET", records, "epoch", "version", "floor")
local epoch, version, floor = tonumber(head[1]) or 0, tonumber(head[2]) or 0, tonumber(head[3]) or 0

if ARGV[1] == "read" then
  local page = {}
  local ids = call("ZRANGEBYSCORE", versions, "(" .. ARGV[2], "+inf", "WITHSCORES", "LIMIT", 0, PAGE)
  for place = 1, #ids, 2 do
    local stored = call("HMGET", records, ids[place])[1] or ""
    local ending, record = string.match(stored, "^(%d+) (.*)$")
    page[#page + 1] = { tonumber(ids[place + 1]), tonumber(ending) or 0, record or "" }
  end
  return { now, epoch, version, floor, page }
end

local id, record, lasts, most = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])

for _, ended in ipairs(call("ZRANGEBYSCORE", ends, "-inf", whole(now), "LIMIT", 0, PRUNE)) do
  floor = math.max(floor, tonumber(call("ZSCORE", versions, ended)) or 0)
  call("HSET", records, "floor", whole(floor))
  call("HDEL", records, ended)
  call("ZREM", versions, ended)
  call("ZREM", ends, ended)
end

if not call("ZSCORE", ends, id) then
  if ARGV[1] == "lift" then
    return 1
  elseif call("ZCARD", ends) >= most then
    return 0
  end
end

version = whole(math.max(version + 1, now))
local ending = lasts > 0 and whole(now + lasts) or "0"
call("HSET", records, "epoch", whole(epoch > 0 and epoch or now), "version", version, id, ending .. " " .. record)
call("ZADD", versions, version, id)
call("ZADD", ends, lasts > 0 and ending or "+inf", id)

local last = call("ZRANGE", ends, "-1", "-1", "WITHSCORES")[2]
for _, key in ipairs(KEYS) do
  if last == "inf" then
    call("PERSIST", key)
  else
    call("EXPIRE", key, whole(math.max(math.ceil((tonumber(last) - now) / 1000000), 1)))
  end
end
return 1

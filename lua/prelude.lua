-- The batch script is this file, algorithms/*.lua, verbs.lua and batch.lua, joined in that order.
-- It mirrors src/limit/. Every number is a whole one below 2^53, and times are microseconds.

local call, pack, unpack_from = redis.call, struct.pack, struct.unpack
local floor, min, max = math.floor, math.min, math.max

local SECOND = 1000000
local CENTURY = 36500 * 86400 * SECOND

-- Set once by batch.lua. `grace` is added to every expiry, in seconds.
local now, grace

-- Each entry builds one algorithm, so that a batch pays only for those that it uses. They offer:
--   load(key, stored, rule)               the state as of now; `stored` is the key's string, if any
--   used(state, rule)                     whole units in use
--   wait_for(state, rule, level)          how long until no more than `level` are
--   take(state, rule, count, at, owner)   and give_back, with the same arguments
--   save(state, rule)                     called once, if `state.dirty`
-- A key that holds anything unexpected counts as untouched, and is replaced.
local algorithms = {}

-- Lua and some versions of Redis would write large numbers rounded, or as 1e+8.
local function digits(number)
  return string.format("%.0f", number)
end

-- Whole seconds, so that the keys of a batch share a few strings.
local lifetimes = {}
local function seconds_until(time)
  local seconds = floor(max(time - now, 0) / SECOND) + 1 + grace
  local text = lifetimes[seconds]
  if not text then
    text = digits(seconds)
    lifetimes[seconds] = text
  end
  return text
end

-- Value and expiry are set by one command, so no key is ever left without one.
local function store(key, value, expires)
  call("SET", key, value, "EX", seconds_until(expires))
end

-- The first command on a sorted set. If the key holds something else, that is dropped.
local function call_on_set(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) ~= "table" or not reply.err then
    return reply
  end
  if not reply.err:find("WRONGTYPE", 1, true) then
    error(reply)
  end
  call("DEL", key)
  return call(command, key, ...)
end

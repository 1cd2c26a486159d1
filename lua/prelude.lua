-- The batch script is this file, algorithms/*.lua, verbs.lua and batch.lua, joined in that order.
-- It mirrors src/limit/. Every number is a whole one below 2^53, and times are microseconds.

local call, pack, unpack_from, sub = redis.call, struct.pack, struct.unpack, string.sub
local floor, min, max = math.floor, math.min, math.max

local SECOND = 1000000
local CENTURY = 36500 * 86400 * SECOND

-- Set once by batch.lua. `grace` is added to every expiry, in seconds.
local now, grace

-- By a key's index: its string, or false; whether that has changed; and its new expiry, if it needs one.
local stored
local changes, expiries = {}, {}

-- Notes that a key has changed, and matters until `needed`. Returns until when Redis will keep it.
-- A write that leaves the expiry alone costs half as much, so an expiry is set with a little to spare,
-- and each string says what it was `kept` until.
local function keep(index, needed, kept)
  changes[index] = true
  if needed > kept then
    kept = needed + SECOND
    expiries[index] = kept
  end
  return kept
end

-- Each entry builds one algorithm, so that a batch pays only for those that it uses. An algorithm
-- has one budget open at a time, in its locals, since a table for each would double the cost.
--   open(index, rule)              closes the last, reads this one as of now, and returns its units in use
--   wait_for(level)                how long until no more than `level` are
--   take(count, at, owner)         returns the units in use
--   give_back(count, at, owner)
--   close()                        keeps what has changed
-- A key that holds anything unexpected counts as untouched, and is replaced.
local algorithms = {}

-- Lua and some versions of Redis would write large numbers rounded, or as 1e+8.
local function digits(number)
  return string.format("%.0f", number)
end

-- Whole seconds, so that the keys of a batch share a few strings.
local lifetimes = {}
local function seconds_until(time)
  local left = time > now and time - now or 0
  local seconds = (left - left % SECOND) / SECOND + 1 + grace
  local text = lifetimes[seconds]
  if not text then
    text = digits(seconds)
    lifetimes[seconds] = text
  end
  return text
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

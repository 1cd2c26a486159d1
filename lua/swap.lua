-- Sets a string, unless it has changed since the caller read it.
--   KEYS   the string
--   ARGV   what the caller read, or "" for nothing; what to set
--   reply  what it holds now

local found = redis.call("MGET", KEYS[1])[1] or ""
if found ~= ARGV[1] then
  return found
end
redis.call("SET", KEYS[1], ARGV[2])
return ARGV[2]

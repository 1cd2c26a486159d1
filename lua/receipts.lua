-- Tells a gateway which of its unanswered batches have run, and stops the others from ever running.
--   KEYS   the gateway's receipt, then the older receipts that it asks for
--   ARGV   the serial number of the next batch that it will send; for how many seconds to keep that
--   reply  the receipts

local receipts = redis.call("MGET", unpack(KEYS))
local last, next_serial = receipts[1] or "", tonumber(ARGV[1])

-- This call may itself be a late one, from a connection that the gateway has given up on.
if #last < 8 or struct.unpack("<d", last) < next_serial then
  redis.call("SET", KEYS[1], struct.pack("<d", next_serial) .. string.sub(last, 9), "EX", ARGV[2])
end
return receipts

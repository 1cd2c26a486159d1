-- Runs a batch of ops in their order: one TIME, one MGET, and one write for each key that changed.
-- src/store/redis/wire.rs packs the arguments and reads the reply.
--   ARGV[1]  deadline, the time to use in place of Redis's (or 0), grace; then the rules
--   ARGV[2]  the charges, op after op. Each has: verb, how many more its op has, rule, key, cost, owner, at
--   ARGV[3]  this batch's serial number, which KEYS[1] keeps for ARGV[4] seconds as a receipt
--   reply    the time; then, unless the deadline had passed, a byte and the verdicts

local HEAD, RULE, CHARGE, VERDICT = "<ddd", "<BBBBBdddddd", "<BHHHddd", "<Bddd"

local deadline, offset
deadline, now, grace, offset = unpack_from(HEAD, ARGV[1])
if now == 0 then
  local time = call("TIME")
  now = time[1] * SECOND + time[2]
  -- The gateway has given up on this call, and decided without it.
  if now > deadline then
    return pack("<d", now)
  end
end

local rules, built = {}, {}
while offset <= #ARGV[1] do
  local code, keys, binds, bans_on_refusal, counts, amount, period, capacity, ban_span, closes, closes_next, next =
    unpack_from(RULE, ARGV[1], offset)
  offset = next
  local algorithm = built[code] or algorithms[code]()
  built[code] = algorithm
  rules[#rules + 1] = {
    amount = amount, period = period, capacity = capacity, ban = ban_span, keys = keys,
    closes = closes, closes_next = closes_next,
    binds = binds == 1, bans_on_refusal = bans_on_refusal == 1, counts = counts == 1, slots = code == 5,
    open = algorithm.open, wait_for = algorithm.wait_for, take = algorithm.take,
    give_back = algorithm.give_back, close = algorithm.close,
  }
end

-- The first write, so that a Redis that is full or read-only refuses before anything has changed.
call("SET", KEYS[1], ARGV[3], "EX", ARGV[4])

local found = call("MGET", unpack(KEYS))
stored = { unpack(found) }

local charges, size = ARGV[2], #ARGV[2]
local reply, replies = { pack("<dB", now, 1) }, 1

-- Whether each binding charge of an op would be allowed, from the one at `from` on.
local function all_allow(from)
  repeat
    local _, more, rule, index, cost, _, _, next = unpack_from(CHARGE, charges, from)
    rule, from = rules[rule], next
    if rule.binds and not (fits(rule, index, cost) and banned_for(rule, index) == 0) then
      return false
    end
  until more == 0
  return true
end

-- Carried from one charge of an op to the next.
local first, admitted = true, true

local position = 1
while position <= size do
  local verb, more, rule, index, cost, owner, at, next = unpack_from(CHARGE, charges, position)
  local outcome, remaining, reset, retry
  if verb == ADMIT then
    if first then
      admitted = more == 0 or all_allow(next)
    end
    admitted, outcome, remaining, reset, retry = admit(rules[rule], index, cost, owner, admitted)
  elseif verb == PEEK then
    outcome, remaining, reset, retry = check(rules[rule], index, cost)
  else
    perform(verb, rules[rule], index, cost, owner, at)
  end
  if outcome then
    replies = replies + 1
    reply[replies] = pack(VERDICT, outcome, remaining, reset, retry)
  end
  position, first = next, more == 0
end

for _, algorithm in pairs(built) do
  algorithm.close()
end

-- A new key gets its value and its expiry from one command, so none is ever left without.
for index in pairs(changes) do
  local key, value = KEYS[index], stored[index]
  if not value then
    call("DEL", key)
  elseif expiries[index] then
    call("SET", key, value, "EX", seconds_until(expiries[index]))
  elseif #value == #found[index] then
    call("SETRANGE", key, "0", value)
  else
    call("SET", key, value, "KEEPTTL")
  end
end

return table.concat(reply)

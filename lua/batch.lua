-- Runs a batch of ops in their order: one TIME, one MGET, and one write for each key that changed.
-- src/store/redis/wire.rs packs the arguments and reads the reply.
--   ARGV[1]  deadline, the time to use in place of Redis's (or 0), grace; then the rules
--   ARGV[2]  the charges, op after op. Each has: verb, how many more its op has, rule, key, cost, owner, at
--   reply    the time; then, unless the deadline had passed, a byte and the verdicts

local HEAD, RULE, CHARGE, VERDICT = "<ddd", "<BBBBBdddd", "<BHHHddd", "<Bddd"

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
  local code, keys, binds, bans_on_refusal, counts, amount, period, capacity, ban_span
  code, keys, binds, bans_on_refusal, counts, amount, period, capacity, ban_span, offset =
    unpack_from(RULE, ARGV[1], offset)
  local algorithm = built[code] or algorithms[code]()
  built[code] = algorithm
  rules[#rules + 1] = {
    amount = amount, period = period, capacity = capacity, ban = ban_span, keys = keys,
    binds = binds == 1, bans_on_refusal = bans_on_refusal == 1, counts = counts == 1, slots = code == 5,
    load = algorithm.load, used = algorithm.used, wait_for = algorithm.wait_for,
    take = algorithm.take, give_back = algorithm.give_back, save = algorithm.save,
  }
end

stored = call("MGET", unpack(KEYS))

local charges, size = ARGV[2], #ARGV[2]
local reply, replies = { pack("<dB", now, 1) }, 1

-- Whether each binding charge of an op fits, from the one at `from` on.
local function all_allow(from)
  repeat
    local _, more, rule, index, cost, _, _, next = unpack_from(CHARGE, charges, from)
    if rules[rule].binds and not allows(rules[rule], index, cost) then
      return false
    end
    from = next
  until more == 0
  return true
end

-- Known from an op's first charge to its last.
local admitted

offset = 1
while offset <= size do
  local verb, more, rule, index, cost, owner, at
  verb, more, rule, index, cost, owner, at, offset = unpack_from(CHARGE, charges, offset)
  rule = rules[rule]
  if verb == ADMIT then
    local allowed = allows(rule, index, cost)
    if admitted == nil then
      admitted = (allowed or not rule.binds) and (more == 0 or all_allow(offset))
    end
    replies = replies + 1
    reply[replies] = pack(VERDICT, conclude(rule, index, cost, owner, allowed, admitted))
    if more == 0 then
      admitted = nil
    end
  elseif verb == PEEK then
    replies = replies + 1
    reply[replies] = pack(VERDICT, check(rule, index, cost))
  else
    perform(verb, rule, index, cost, owner, at)
  end
end

-- A changed state remembers the rule that changed it.
for index = 1, #KEYS do
  local state = states[index]
  local rule = state and state.dirty
  if rule then
    rule.save(state, rule)
  end
end

return table.concat(reply)

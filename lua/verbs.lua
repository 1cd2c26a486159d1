-- What each verb does, for any algorithm. A charge is a rule, a cost and the index of its usage key.
-- The keys of its ban and of its counted usage follow that one, where the rule has them.

local ALLOWED, EXHAUSTED, BUSY, BANNED = 0, 1, 2, 3
local NEVER = -1
local MAX_USED = 2e15

-- Stored: tag 6, its end.
local BAN, BAN_TAG, BAN_SIZE = "<BI7", 6, 8

local function banned_for(rule, index)
  local text = rule.ban > 0 and stored[index + 1]
  if not text or #text ~= BAN_SIZE then
    return 0
  end
  local tag, ends = unpack_from(BAN, text)
  return tag == BAN_TAG and max(ends - now, 0) or 0
end

local function ban(rule, index)
  if rule.ban > 0 and banned_for(rule, index) == 0 then
    keep(index + 1, now + rule.ban, 0)
    stored[index + 1] = pack(BAN, BAN_TAG, now + rule.ban)
  end
end

local function fits(rule, index, cost)
  return rule.open(index, rule) + cost <= rule.capacity
end

-- The verdict on a charge: outcome, remaining, reset, retry.
local function check(rule, index, cost)
  local used, capacity = rule.open(index, rule), rule.capacity
  local held = min(used, capacity)
  local reset = held > 0 and rule.wait_for(held - 1) or 0
  local outcome, remaining, retry = ALLOWED, capacity - held, NEVER
  if cost > capacity then
    outcome = EXHAUSTED
  elseif used + cost > capacity then
    outcome, retry = EXHAUSTED, rule.wait_for(capacity - cost)
    if rule.slots or (rule.counts and fits(rule, index + 2, cost)) then
      outcome, retry = BUSY, SECOND
    end
  end
  local left = banned_for(rule, index)
  if left > 0 then
    return BANNED, 0, max(left, remaining == 0 and reset or 0), cost > capacity and NEVER or max(left, retry)
  end
  return outcome, remaining, reset, retry
end

-- Admit for one charge, where `others_allow` says whether the request's other limits do.
-- Returns whether the request is still admitted, and the verdict.
local function admit(rule, index, cost, owner, others_allow)
  local capacity = rule.capacity
  local allowed = rule.open(index, rule) + cost <= capacity and (rule.ban == 0 or banned_for(rule, index) == 0)
  if allowed and others_allow and cost > 0 then
    local used = rule.take(cost, now, owner)
    return true, ALLOWED, capacity - used, rule.wait_for(used - 1), NEVER
  end
  if not allowed and rule.bans_on_refusal then
    ban(rule, index)
  end
  return others_allow and (allowed or not rule.binds), check(rule, index, cost)
end

-- Takes the cost as used at `at`, as far as the usage stays within `ceiling`.
local function book(rule, index, cost, owner, at, ceiling)
  cost, at = min(cost, ceiling - rule.open(index, rule)), min(at, now)
  if cost > 0 and at + rule.period > now then
    rule.take(cost, at, owner)
  end
end

local ADMIT, PEEK, SPEND, REFUND, COUNT, BACKFILL, START_BAN, RESET = 1, 2, 3, 4, 5, 6, 7, 8

-- The verbs that answer nothing.
local function perform(verb, rule, index, cost, owner, at)
  if verb == REFUND then
    rule.open(index, rule)
    rule.give_back(cost, at, owner)
  elseif verb == SPEND then
    book(rule, index, cost, owner, now, MAX_USED)
  elseif verb == COUNT then
    book(rule, index + 2, cost, owner, at, MAX_USED)
    if not fits(rule, index + 2, cost) and not fits(rule, index, cost) then
      ban(rule, index)
    end
  elseif verb == BACKFILL then
    book(rule, index, cost, owner, at, rule.capacity)
  elseif verb == START_BAN then
    ban(rule, index)
  elseif verb == RESET then
    rule.close()
    for part = index, index + rule.keys - 1 do
      call("DEL", KEYS[part])
      stored[part] = false
    end
  end
end

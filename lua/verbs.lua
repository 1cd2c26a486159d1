-- What each verb does, for any algorithm. A charge is a rule, a cost and the index of its usage key.
-- The keys of its ban and of its counted usage follow that one, where the rule has them.

local ALLOWED, EXHAUSTED, BUSY, BANNED = 0, 1, 2, 3
local NEVER = -1
local MAX_USED = 2e15
local BAN, BAN_TAG, BAN_SIZE = "<BI7", 6, 8

-- By key index: the strings that batch.lua fetched, and the states that were opened from them.
local stored
local states, ban_ends = {}, {}

local function open(rule, index)
  local state = rule.load(KEYS[index], stored[index], rule)
  states[index] = state
  return state
end

local function banned_for(rule, index)
  if rule.ban == 0 then
    return 0
  end
  local ends = ban_ends[index]
  if not ends then
    local text = stored[index + 1]
    ends = text and #text == BAN_SIZE and text:byte() == BAN_TAG and select(2, unpack_from(BAN, text)) or 0
    ban_ends[index] = ends
  end
  return max(ends - now, 0)
end

local function ban(rule, index)
  if rule.ban > 0 and banned_for(rule, index) == 0 then
    ban_ends[index] = now + rule.ban
    store(KEYS[index + 1], pack(BAN, BAN_TAG, now + rule.ban), now + rule.ban)
  end
end

local function fits(rule, index, cost)
  return rule.used(states[index] or open(rule, index), rule) + cost <= rule.capacity
end

local function allows(rule, index, cost)
  return fits(rule, index, cost) and (rule.ban == 0 or banned_for(rule, index) == 0)
end

-- The verdict on a charge: outcome, remaining, reset, retry.
local function check(rule, index, cost)
  local state, capacity = states[index] or open(rule, index), rule.capacity
  local used = rule.used(state, rule)
  local held = used < capacity and used or capacity
  local reset = held > 0 and rule.wait_for(state, rule, held - 1) or 0
  local outcome, remaining, retry = ALLOWED, capacity - held, NEVER
  if cost > capacity then
    outcome = EXHAUSTED
  elseif used + cost > capacity then
    if rule.slots or (rule.counts and fits(rule, index + 2, cost)) then
      outcome, retry = BUSY, SECOND
    else
      outcome, retry = EXHAUSTED, rule.wait_for(state, rule, capacity - cost)
    end
  end
  local left = rule.ban > 0 and banned_for(rule, index) or 0
  if left > 0 then
    return BANNED, 0, max(left, remaining == 0 and reset or 0), cost > capacity and NEVER or max(left, retry)
  end
  return outcome, remaining, reset, retry
end

-- Admit's second half for one charge, once it is known whether the request is `admitted`.
local function conclude(rule, index, cost, owner, allowed, admitted)
  if allowed and admitted and cost > 0 then
    rule.take(states[index], rule, cost, now, owner)
    return check(rule, index, 0)
  end
  if not allowed and rule.bans_on_refusal then
    ban(rule, index)
  end
  return check(rule, index, cost)
end

-- Takes the cost as used at `at`, as far as the usage stays within `ceiling`.
local function book(rule, index, cost, owner, at, ceiling)
  local state = states[index] or open(rule, index)
  cost, at = min(cost, ceiling - rule.used(state, rule)), min(at, now)
  if cost > 0 and at + rule.period > now then
    rule.take(state, rule, cost, at, owner)
  end
end

local ADMIT, PEEK, SPEND, REFUND, COUNT, BACKFILL, START_BAN, RESET = 1, 2, 3, 4, 5, 6, 7, 8

-- The verbs that answer nothing.
local function perform(verb, rule, index, cost, owner, at)
  if verb == REFUND then
    rule.give_back(states[index] or open(rule, index), rule, cost, at, owner)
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
    for part = index, index + rule.keys - 1 do
      call("DEL", KEYS[part])
      stored[part], states[part] = false, nil
    end
    ban_ends[index] = nil
  end
end

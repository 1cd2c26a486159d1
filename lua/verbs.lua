-- What each verb does, for any algorithm, but for the admitting of a charge that fits.
-- A charge is a rule, a cost and the index of its usage key. The keys of its ban and of its counted
-- usage follow that one, where the rule has them.
local function build_verbs()
  local ALLOWED, EXHAUSTED, BUSY, BANNED = 0, 1, 2, 3
  local SPEND, REFUND, COUNT, BACKFILL, START_BAN, RESET = 3, 4, 5, 6, 7, 8
  local NEVER, MAX_USED = -1, 2e15
  local min, max = math.min, math.max

  -- Takes `count`, or hands back a negative one, and returns the units in use.
  local function change(index, rule, count, at, owner)
    if rule.take and count ~= 0 then
      return rule.take(index, rule, count, at, owner)
    end
    local used, _, text, expiry, front = rule.try(index, rule, count, at)
    if text ~= nil then
      stored[index], fronts[index], expiries[index] = text, front, expiry or expiries[index]
    end
    return used
  end

  local function fits(index, rule, cost)
    return change(index, rule, 0, now) + cost <= rule.capacity
  end

  local function store_ban(index, ends, expiry)
    stored[index + 1], expiries[index + 1] = pack("<BI7", 6, ends), expiry
  end

  local function ban(index, rule)
    if rule.ban > 0 and banned_for(index, rule) == 0 then
      store_ban(index, now + rule.ban, now + rule.ban)
    end
  end

  -- Usage that `count` has not confirmed: see src/limit/unconfirmed.rs. Its note is stored as a ban
  -- that ended in 1970, which every release takes for no ban. That end is twice the note's time in
  -- milliseconds, plus 1 if it follows a counted response.
  local LAST_NOTE, IN_FLIGHT, OVERDUE, DAY = 2 ^ 45, 10 * SECOND, 60 * SECOND, 86400 * SECOND

  local function ban_end(index)
    local text = stored[index + 1]
    if not text or #text ~= 8 then
      return 0
    end
    local tag, ends = unpack_from("<BI7", text)
    return tag == 6 and ends or 0
  end

  local function note_unconfirmed(index, rule, follows_count)
    if rule.period > IN_FLIGHT and ban_end(index) <= now then
      store_ban(index, (now - now % 1000) / 500 + follows_count, now + rule.period)
    end
  end

  local function forget_unconfirmed(index)
    local ends = ban_end(index)
    if ends > 0 and ends < LAST_NOTE then
      stored[index + 1] = false
    end
  end

  local function may_be_in_flight(index, rule)
    local ends = ban_end(index)
    if ends > now or (rule.period >= DAY and change(index + 2, rule, 0, now) == 0) then
      return false
    end
    local since = (ends - ends % 2) * 500
    if ends >= LAST_NOTE or since + rule.period <= now then
      note_unconfirmed(index, rule, 0)
      return true
    end
    if ends % 2 == 1 and since + OVERDUE <= now and since + rule.ban > now then
      store_ban(index, since + rule.ban, since + rule.ban)
    end
    return since + IN_FLIGHT > now
  end

  -- The verdict on a charge: outcome, remaining, reset, retry.
  local function check(index, rule, cost)
    local used, capacity = change(index, rule, 0, now), rule.capacity
    local held = min(used, capacity)
    local reset = held > 0 and rule.wait_for(index, rule, held - 1) or 0
    local outcome, remaining, retry = ALLOWED, capacity - held, NEVER
    if cost > capacity then
      outcome = EXHAUSTED
    elseif used + cost > capacity then
      outcome, retry = EXHAUSTED, rule.wait_for(index, rule, capacity - cost)
      if rule.slots or (rule.counts and fits(index + 2, rule, cost) and may_be_in_flight(index, rule)) then
        outcome, retry = BUSY, SECOND
      end
    end
    local left = banned_for(index, rule)
    if left > 0 then
      return BANNED, 0, max(left, remaining == 0 and reset or 0), cost > capacity and NEVER or max(left, retry)
    end
    return outcome, remaining, reset, retry
  end

  -- Takes the cost as used at `at`, as far as the usage stays within `ceiling`.
  local function book(index, rule, cost, owner, at, ceiling)
    cost, at = min(cost, ceiling - change(index, rule, 0, now)), min(at, now)
    if cost > 0 and at + rule.period > now then
      change(index, rule, cost, at, owner)
    end
  end

  -- The verbs that answer nothing.
  local function perform(verb, index, rule, cost, owner, at)
    if verb == REFUND then
      change(index, rule, -cost, at, owner)
      if rule.counts then
        forget_unconfirmed(index)
      end
    elseif verb == SPEND then
      book(index, rule, cost, owner, now, MAX_USED)
    elseif verb == COUNT then
      book(index + 2, rule, cost, owner, at, MAX_USED)
      forget_unconfirmed(index)
      if fits(index, rule, cost) then
        return
      elseif fits(index + 2, rule, cost) then
        note_unconfirmed(index, rule, 1)
      else
        ban(index, rule)
      end
    elseif verb == BACKFILL then
      book(index, rule, cost, owner, at, rule.capacity)
    elseif verb == START_BAN then
      ban(index, rule)
    elseif verb == RESET then
      if rule.close then
        rule.close()
      end
      for part = index, index + rule.keys - 1 do
        call("DEL", KEYS[part])
        found[part], stored[part], fronts[part] = false, false, nil
      end
    end
  end

  return { ban = ban, check = check, perform = perform }
end

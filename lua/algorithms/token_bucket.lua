-- A bucket that refills continuously. Stored: tag 2, at, used, fraction, since, kept.
algorithms[2] = function()
  local FORMAT, TAG, SIZE = "<BI7I7I7I7I7", 2, 36
  local EXACT = 2 ^ 52

  -- (a * b + add) / divisor and its remainder. A quotient too large to be exact is only large.
  local function mul_div(a, b, add, divisor)
    local total = a * b + add
    if total < EXACT then
      local remainder = total % divisor
      return (total - remainder) / divisor, remainder
    end
    -- Long multiplication, a bit of b at a time, carrying quotient and remainder apart.
    local quotient, remainder = floor(add / divisor), add % divisor
    local a_quotient, a_remainder = floor(a / divisor), a % divisor
    while b > 0 do
      if b % 2 == 1 then
        quotient, remainder = quotient + a_quotient, remainder + a_remainder
        if remainder >= divisor then
          quotient, remainder = quotient + 1, remainder - divisor
        end
      end
      a_quotient, a_remainder, b = a_quotient * 2, a_remainder * 2, floor(b / 2)
      if a_remainder >= divisor then
        a_quotient, a_remainder = a_quotient + 1, a_remainder - divisor
      end
    end
    return quotient, remainder
  end

  local index, rule, changed
  local at, used, fraction, since, kept

  local function wait_for(level)
    local amount, period = rule.amount, rule.period
    local wait = CENTURY
    if amount > 0 then
      wait = mul_div(used - level - 1, period, period - fraction + amount - 1, amount)
    end
    return at + (wait < CENTURY and wait or CENTURY) - now
  end

  local function close()
    if changed then
      kept = keep(index, used > 0 and now + wait_for(0) or now, kept)
      stored[index] = used > 0 and pack(FORMAT, TAG, at, used, fraction, since, kept)
    end
    index, changed = nil, false
  end

  -- The refill alone is no change, so that a refusal has nothing to store.
  local function open(wanted, by)
    if wanted == index and by == rule then
      return used
    end
    close()
    index, rule = wanted, by
    local text, tag = stored[wanted], nil
    if text and #text == SIZE then
      tag, at, used, fraction, since, kept = unpack_from(FORMAT, text)
    end
    if tag ~= TAG then
      at, used, kept = now, 0, 0
    end
    if at < now then
      local tokens
      tokens, fraction = mul_div(now - at, by.amount, fraction, by.period)
      at, used = now, used - tokens
    end
    if used <= 0 then
      at, used, fraction, since = now, 0, 0, now
    end
    return used
  end

  local function take(count)
    used, changed = used + count, true
    return used
  end

  local function give_back(count, charged_at)
    -- If it has been full since, these tokens came back by themselves.
    if since > charged_at then
      return
    end
    used, changed = used - count, true
    if used <= 0 then
      at, used, fraction, since = now, 0, 0, now
    end
  end

  return { open = open, wait_for = wait_for, take = take, give_back = give_back, close = close }
end

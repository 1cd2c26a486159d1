-- A bucket that refills continuously. Stored: tag 2, at, used, fraction, since.
algorithms[2] = function()
  local FORMAT, TAG, SIZE = "<BI7I7I7I7", 2, 29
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

  -- The bucket as of now: used, fraction, at, since.
  local function refilled(bucket, rule)
    local at, used = bucket.at, bucket.used
    if now <= at then
      return used, bucket.fraction, at, bucket.since
    end
    if used > 0 then
      local tokens, fraction = mul_div(now - at, rule.amount, bucket.fraction, rule.period)
      if tokens < used then
        return used - tokens, fraction, now, bucket.since
      end
    end
    return 0, 0, now, now
  end

  local function wait_for(bucket, rule, level)
    local used, fraction, at = refilled(bucket, rule)
    local amount, period = rule.amount, rule.period
    if amount == 0 then
      return at + CENTURY - now
    end
    local wait = mul_div(used - level - 1, period, period - fraction + amount - 1, amount)
    return at + (wait < CENTURY and wait or CENTURY) - now
  end

  return {
    load = function(key, stored)
      if stored and #stored == SIZE then
        local tag, at, used, fraction, since = unpack_from(FORMAT, stored)
        if tag == TAG then
          return { key = key, dirty = false, at = at, used = used, fraction = fraction, since = since }
        end
      end
      return { key = key, dirty = false, at = 0, used = 0, fraction = 0, since = 0 }
    end,

    used = refilled,
    wait_for = wait_for,

    take = function(bucket, rule, count)
      local used, fraction, at, since = refilled(bucket, rule)
      bucket.used, bucket.fraction, bucket.at, bucket.since = used + count, fraction, at, since
      bucket.dirty = rule
    end,

    give_back = function(bucket, rule, count, charged_at)
      local used, fraction, at, since = refilled(bucket, rule)
      -- If it has been full since, these tokens came back by themselves.
      if since > charged_at then
        return
      end
      if count < used then
        bucket.used, bucket.fraction, bucket.at, bucket.since = used - count, fraction, at, since
      else
        bucket.used, bucket.fraction, bucket.at, bucket.since = 0, 0, 0, 0
      end
      bucket.dirty = rule
    end,

    save = function(bucket, rule)
      if bucket.used == 0 then
        return call("DEL", bucket.key)
      end
      local stored = pack(FORMAT, TAG, bucket.at, bucket.used, bucket.fraction, bucket.since)
      store(bucket.key, stored, now + wait_for(bucket, rule, 0))
    end,
  }
end

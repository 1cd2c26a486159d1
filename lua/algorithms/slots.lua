-- Slots for requests in flight. Stored: a sorted set of owners, scored by the end of their leases.
-- The rule's period is the lease.
algorithms[5] = function()
  local OWNER = "<I7"
  local cutoff = digits(now)
  local lease, lease_end

  local key, renewed, used

  local function close()
    if renewed then
      call("EXPIRE", key, seconds_until(now + lease))
    end
    key, renewed = nil, false
  end

  local function open(index, rule)
    if KEYS[index] ~= key then
      close()
      key, lease = KEYS[index], rule.period
      used = call_on_set("ZCARD", key)
      if used > 0 then
        used = used - call("ZREMRANGEBYSCORE", key, "-inf", cutoff)
      end
    end
    return used
  end

  local function try(index, rule, count)
    return open(index, rule) + count
  end

  -- Nobody knows when a request will end.
  local function wait_for()
    return SECOND
  end

  local function take(index, rule, count, _, owner)
    open(index, rule)
    if count < 0 then
      used = used - call("ZREM", key, pack(OWNER, owner))
    else
      lease_end = lease_end or digits(now + lease)
      used, renewed = used + call("ZADD", key, lease_end, pack(OWNER, owner)), true
    end
    return used
  end

  return { try = try, wait_for = wait_for, take = take, close = close }
end

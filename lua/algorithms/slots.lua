-- Slots for requests in flight. Stored: a sorted set of owners, scored by the end of their leases.
-- The rule's period is the lease.
algorithms[5] = function()
  local OWNER = "<I7"
  local cutoff = digits(now)
  local lease_end

  return {
    load = function(key)
      local used = call_on_set("ZCARD", key)
      if used > 0 then
        used = used - call("ZREMRANGEBYSCORE", key, "-inf", cutoff)
      end
      return { key = key, dirty = false, used = used }
    end,

    used = function(slots)
      return slots.used
    end,

    -- Nobody knows when a request will end.
    wait_for = function()
      return SECOND
    end,

    take = function(slots, rule, _, _, owner)
      lease_end = lease_end or digits(now + rule.period)
      slots.used = slots.used + call("ZADD", slots.key, lease_end, pack(OWNER, owner))
      slots.dirty = rule
    end,

    give_back = function(slots, _, _, _, owner)
      slots.used = slots.used - call("ZREM", slots.key, pack(OWNER, owner))
    end,

    save = function(slots, rule)
      call("EXPIRE", slots.key, seconds_until(now + rule.period))
    end,
  }
end

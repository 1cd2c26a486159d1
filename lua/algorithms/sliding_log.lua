-- Each unit comes back exactly one period after its use.
-- Stored: a sorted set of uses (at, units), scored by their time. The member "used" has their sum as
-- its score, negated so that it sorts first, and spares a request from adding them up.
algorithms[4] = function()
  local USE, TOTAL = "<I7I7", "used"
  local PAGE = 256

  -- Changes the units used at `at` by `delta`, as far as there are any.
  local function change(log, rule, at, delta)
    local score = digits(at)
    local found = call("ZRANGEBYSCORE", log.key, score, score)[1]
    local before = 0
    if found then
      before = select(2, unpack_from(USE, found))
      call("ZREM", log.key, found)
    end
    local after = max(before + delta, 0)
    if after > 0 then
      call("ZADD", log.key, score, pack(USE, at, after))
    end
    log.used, log.dirty = log.used + after - before, rule
  end

  return {
    load = function(key, _, rule)
      local log = { key = key, dirty = false, used = 0 }
      local first = call_on_set("ZRANGE", key, "0", "1", "WITHSCORES")
      if first[1] ~= TOTAL or not first[3] then
        if first[1] then
          call("DEL", key)
        end
        return log
      end
      log.used = -tonumber(first[2])
      if unpack_from(USE, first[3]) + rule.period <= now then
        local cutoff = digits(now - rule.period)
        for _, use in ipairs(call("ZRANGEBYSCORE", key, "0", cutoff)) do
          log.used = log.used - select(2, unpack_from(USE, use))
        end
        call("ZREMRANGEBYSCORE", key, "0", cutoff)
        log.dirty = rule
      end
      return log
    end,

    used = function(log)
      return log.used
    end,

    wait_for = function(log, rule, level)
      local used, from = log.used, "0"
      repeat
        local count = digits(min(used - level, PAGE))
        local uses = call("ZRANGEBYSCORE", log.key, from, "+inf", "LIMIT", "0", count)
        for _, use in ipairs(uses) do
          local at, units = unpack_from(USE, use)
          used = used - units
          if used <= level then
            return at + rule.period - now
          end
        end
        from = uses[1] and "(" .. digits((unpack_from(USE, uses[#uses])))
      until not from
      return 0
    end,

    take = function(log, rule, count, at)
      change(log, rule, at, count)
    end,

    give_back = function(log, rule, count, at)
      change(log, rule, at, -count)
    end,

    save = function(log, rule)
      if log.used <= 0 then
        return call("DEL", log.key)
      end
      call("ZADD", log.key, digits(-log.used), TOTAL)
      local newest = call("ZRANGE", log.key, "-1", "-1", "WITHSCORES")[2]
      call("EXPIRE", log.key, seconds_until(tonumber(newest) + rule.period))
    end,
  }
end

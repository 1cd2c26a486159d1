-- A counter that is forgotten when its window closes. Stored: tag 3, opened, closes, used.
algorithms[3] = function()
  local FORMAT, TAG, SIZE = "<BI7I7I7", 3, 22

  return {
    load = function(key, stored, rule)
      local window = { key = key, dirty = false, opened = 0, closes = 0, used = 0 }
      if stored and #stored == SIZE then
        local tag, opened, closes, used = unpack_from(FORMAT, stored)
        if tag == TAG and closes > now then
          window.opened, window.closes, window.used = opened, closes, used
        else
          window.dirty = rule
        end
      end
      return window
    end,

    used = function(window)
      return window.used
    end,

    wait_for = function(window)
      return window.closes - now
    end,

    take = function(window, rule, count, at)
      if window.used == 0 then
        window.opened, window.closes = at, at + rule.period
      end
      window.used, window.dirty = window.used + count, rule
    end,

    give_back = function(window, rule, count, at)
      if window.used > 0 and window.opened <= at then
        window.used, window.dirty = max(window.used - count, 0), rule
      end
    end,

    save = function(window)
      if window.used == 0 then
        return call("DEL", window.key)
      end
      store(window.key, pack(FORMAT, TAG, window.opened, window.closes, window.used), window.closes)
    end,
  }
end

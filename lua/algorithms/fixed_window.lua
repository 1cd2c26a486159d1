-- A counter that is forgotten when its window closes. Stored: tag 3, opened, closes, used, kept.
algorithms[3] = function()
  local FORMAT, TAG, SIZE = "<BI7I7I7I7", 3, 29

  local index, rule, changed
  local opened, closes, used, kept

  local function close()
    if changed then
      kept = keep(index, closes, kept)
      stored[index] = used > 0 and pack(FORMAT, TAG, opened, closes, used, kept)
    end
    index, changed = nil, false
  end

  local function open(wanted, by)
    rule = by
    if wanted == index then
      return used
    end
    close()
    index = wanted
    local text, tag = stored[wanted], nil
    if text and #text == SIZE then
      tag, opened, closes, used, kept = unpack_from(FORMAT, text)
    end
    if tag ~= TAG or closes <= now then
      opened, closes, used, kept, changed = 0, 0, 0, 0, tag == TAG
    end
    return used
  end

  local function wait_for()
    return closes - now
  end

  local function take(count, at)
    if used == 0 then
      -- Lua knows no time zones, so a calendar's rule brings the next two ends of its windows.
      local on_calendar = rule.closes > now and rule.closes or rule.closes_next > now and rule.closes_next
      opened, closes = at, on_calendar or at + rule.period
    end
    used, changed = used + count, true
    return used
  end

  local function give_back(count, at)
    if used > 0 and opened <= at then
      used, changed = max(used - count, 0), true
    end
  end

  return { open = open, wait_for = wait_for, take = take, give_back = give_back, close = close }
end

-- Each unit comes back one period after its use.
-- Stored: the uses (at, units), oldest first; their sum; kept; tag 1.
-- They stay packed, and a request unpacks only the two ends.
algorithms[1] = function()
  local USE, USE_SIZE = "<I7I7", 14
  local TAIL, TAIL_SIZE, TAG = "<I7I7I7I7B", 29, 1
  local MAX_USES, SLICES = 128, 64

  local index, rule, changed, used, kept
  -- The uses are those in text[from..to], then the newest. While it is `packed`, it follows in `text`.
  local text, from, to, newest, newest_units, packed
  -- When the first of text[from..to] was.
  local oldest

  local function same_slice(a, b)
    local slice = (rule.period - rule.period % SLICES) / SLICES
    return a - a % slice == b - b % slice
  end

  local function joins(before, at)
    return before == at or (rule.capacity > MAX_USES and same_slice(before, at))
  end

  -- The rare changes, those that are not at the end, work on all uses as one string.
  local function all_uses()
    return sub(text, from, to) .. pack(USE, newest, newest_units)
  end

  local function set_uses(uses)
    text, from, to, newest, newest_units, packed = uses, 1, 0, 0, 0, true
    if #uses > 0 then
      oldest, to = unpack_from(USE, uses), #uses - USE_SIZE
      newest, newest_units = unpack_from(USE, uses, to + 1)
    end
  end

  -- The offset of the first use at or after `at`. It is usually recent, so look from the end.
  local function offset_of(uses, at)
    local offset = #uses + 1
    while offset > 1 and unpack_from(USE, uses, offset - USE_SIZE) >= at do
      offset = offset - USE_SIZE
    end
    return offset
  end

  local function take_earlier(count, at)
    local uses = all_uses()
    local after = offset_of(uses, at + 1)
    local stay = after - 1
    if stay > 0 then
      local before, units = unpack_from(USE, uses, after - USE_SIZE)
      if joins(before, at) then
        stay, count = stay - USE_SIZE, count + units
      end
    end
    set_uses(sub(uses, 1, stay) .. pack(USE, at, count) .. sub(uses, after))
  end

  local function join_slices()
    local uses, joined, last, sum = all_uses(), {}, nil, 0
    for offset = 1, #uses, USE_SIZE do
      local at, units = unpack_from(USE, uses, offset)
      local same = last and same_slice(last, at)
      last, sum = at, units + (same and sum or 0)
      joined[#joined + (same and 0 or 1)] = pack(USE, at, sum)
    end
    set_uses(table.concat(joined))
  end

  local function close()
    if changed then
      kept = keep(index, newest + rule.period, kept)
      stored[index] = newest_units > 0 and sub(text, from, to) .. pack(TAIL, newest, newest_units, used, kept, TAG)
    end
    index, changed = nil, false
  end

  local function open(wanted, by)
    if wanted == index then
      rule = by
      return used
    end
    close()
    index, rule, text, from, packed = wanted, by, stored[wanted] or "", 1, true
    to = #text - TAIL_SIZE
    local cutoff, tag = now - by.period, nil
    if to >= 0 and to % USE_SIZE == 0 then
      newest, newest_units, used, kept, tag = unpack_from(TAIL, text, to + 1)
    end
    if tag ~= TAG or newest <= cutoff then
      to, newest, newest_units, used, kept, changed = 0, 0, 0, 0, 0, tag == TAG
    end
    while from < to do
      local units
      oldest, units = unpack_from(USE, text, from)
      if oldest > cutoff then
        break
      end
      from, used, changed = from + USE_SIZE, used - units, true
    end
    return used
  end

  local function wait_for(level)
    if from < to and level == used - 1 then
      return oldest + rule.period - now
    end
    local left = used
    for offset = from, to, USE_SIZE do
      local at, units = unpack_from(USE, text, offset)
      left = left - units
      if left <= level then
        return at + rule.period - now
      end
    end
    return newest + rule.period - now
  end

  local function take(count, at)
    used, changed = used + count, true
    if newest > at then
      take_earlier(count, at)
    elseif newest_units == 0 or joins(newest, at) then
      newest, newest_units, packed = at, newest_units + count, false
    else
      if not packed then
        set_uses(all_uses())
      end
      oldest = from < to and oldest or newest
      to, newest, newest_units, packed = to + USE_SIZE, at, count, false
    end
    if to - from + 1 >= MAX_USES * USE_SIZE then
      join_slices()
    end
    return used
  end

  local function give_back(count, at)
    if newest < at or at + rule.period <= now then
      return
    end
    local uses = all_uses()
    local offset = offset_of(uses, at)
    local charged, units, rest = unpack_from(USE, uses, offset)
    if same_slice(charged, at) then
      local left = count < units and pack(USE, charged, units - count) or ""
      set_uses(sub(uses, 1, offset - 1) .. left .. sub(uses, rest))
      used, changed = used - min(count, units), true
    end
  end

  return { open = open, wait_for = wait_for, take = take, give_back = give_back, close = close }
end

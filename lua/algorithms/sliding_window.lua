-- Each unit comes back one period after its use.
-- Stored: tag 1, used, the newest use, then the older ones, oldest first. A use is: at, units.
-- The older uses stay packed, so that a request unpacks only those that it needs.
algorithms[1] = function()
  local HEAD, TAG, HEAD_SIZE = "<BI7I7I7", 1, 22
  local USE, USE_SIZE = "<I7I7", 14
  local MAX_USES, SLICES = 128, 64

  local function same_slice(a, b, rule)
    local slice = floor(rule.period / SLICES)
    return a - a % slice == b - b % slice
  end

  local function joins(before, at, rule)
    return before == at or (rule.capacity > MAX_USES and same_slice(before, at, rule))
  end

  -- Every use as {at, units}, for the rare changes that are not at the end.
  local function unpacked(window)
    local uses = {}
    for offset = 1, #window.older, USE_SIZE do
      local at, units = unpack_from(USE, window.older, offset)
      uses[#uses + 1] = { at, units }
    end
    if window.units > 0 then
      uses[#uses + 1] = { window.at, window.units }
    end
    return uses
  end

  local function repack(window, uses)
    local newest = table.remove(uses) or { 0, 0 }
    for index, use in ipairs(uses) do
      uses[index] = pack(USE, use[1], use[2])
    end
    window.older, window.at, window.units = table.concat(uses), newest[1], newest[2]
  end

  local function join_slices(window, rule)
    local joined = {}
    for _, use in ipairs(unpacked(window)) do
      local last = joined[#joined]
      if last and same_slice(last[1], use[1], rule) then
        last[1], last[2] = use[1], last[2] + use[2]
      else
        joined[#joined + 1] = use
      end
    end
    repack(window, joined)
  end

  local function take_earlier(window, rule, count, at)
    local uses = unpacked(window)
    local place = #uses
    while place > 0 and uses[place][1] > at do
      place = place - 1
    end
    local before = uses[place]
    if before and joins(before[1], at, rule) then
      before[1], before[2] = at, before[2] + count
    else
      table.insert(uses, place + 1, { at, count })
    end
    repack(window, uses)
  end

  -- The offset of the first older use at or after `at`. A reserve is recent, so look from the end.
  local function offset_from(older, at)
    local offset = #older + 1
    while offset > 1 and unpack_from(USE, older, offset - USE_SIZE) >= at do
      offset = offset - USE_SIZE
    end
    return offset
  end

  return {
    load = function(key, stored, rule)
      local size = stored and #stored or 0
      local dirty = false
      if size >= HEAD_SIZE and (size - HEAD_SIZE) % USE_SIZE == 0 then
        local tag, used, at, units, offset = unpack_from(HEAD, stored)
        local cutoff = now - rule.period
        if tag == TAG and at > cutoff then
          while offset <= size do
            local oldest, gone = unpack_from(USE, stored, offset)
            if oldest > cutoff then
              break
            end
            used, offset, dirty = used - gone, offset + USE_SIZE, rule
          end
          local older = offset <= size and stored:sub(offset) or ""
          return { key = key, dirty = dirty, used = used, at = at, units = units, older = older }
        end
        dirty = rule
      end
      return { key = key, dirty = dirty, used = 0, at = 0, units = 0, older = "" }
    end,

    used = function(window)
      return window.used
    end,

    wait_for = function(window, rule, level)
      local used, older = window.used, window.older
      for offset = 1, #older, USE_SIZE do
        local at, units = unpack_from(USE, older, offset)
        used = used - units
        if used <= level then
          return at + rule.period - now
        end
      end
      return window.at + rule.period - now
    end,

    take = function(window, rule, count, at)
      window.used, window.dirty = window.used + count, rule
      local newest, units = window.at, window.units
      if newest > at then
        take_earlier(window, rule, count, at)
      elseif units == 0 or joins(newest, at, rule) then
        window.at, window.units = at, units + count
      else
        window.older, window.at, window.units = window.older .. pack(USE, newest, units), at, count
      end
      if #window.older >= MAX_USES * USE_SIZE then
        join_slices(window, rule)
      end
    end,

    give_back = function(window, rule, count, at)
      if window.at < at or at + rule.period <= now then
        return
      end
      local uses = window.older .. pack(USE, window.at, window.units)
      local offset = offset_from(uses, at)
      local charged_at, units, rest = unpack_from(USE, uses, offset)
      if not same_slice(charged_at, at, rule) then
        return
      end
      count = min(count, units)
      local left = count < units and pack(USE, charged_at, units - count) or ""
      uses = uses:sub(1, offset - 1) .. left .. uses:sub(rest)
      window.used, window.dirty = window.used - count, rule
      window.older, window.at, window.units = uses:sub(1, -USE_SIZE - 1), 0, 0
      if #uses > 0 then
        window.at, window.units = unpack_from(USE, uses, #uses - USE_SIZE + 1)
      end
    end,

    save = function(window, rule)
      if window.units == 0 then
        return call("DEL", window.key)
      end
      local head = pack(HEAD, TAG, window.used, window.at, window.units)
      store(window.key, head .. window.older, window.at + rule.period)
    end,
  }
end

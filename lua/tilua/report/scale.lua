-- Scales: from values to pixels, with round numbers for ticks. One that runs towards lower pixels is upright.
---@class Scale
---@field low number
---@field high number
---@field ticks number[]
---@field labels string[] of the ticks
---@field at fun(value: number): number

---The values that an axis must hold.
---@class Range
---@field low number if `log`, the least that is above 0
---@field high number
---@field log? boolean
---@field has_zero? boolean

local scale = {}

local TICKS, LARGEST, LOG_MARGIN = 5, 1e30, 1.02

---The pixels between ticks, at least, that their labels need.
local GAP_UPRIGHT, GAP_ACROSS = 22, 44

---Where the ticks of a decade may stand, the finest first, and the least share of the decade between two.
local DIGITS = { { 1, 1.5, 2, 3, 5, 7, apart = 0.125 }, { 1, 2, 5, apart = 0.3 }, { 1, apart = 0 } }

---@param from number
---@param to number
---@return number
local function gap_of(from, to) return to < from and GAP_UPRIGHT or GAP_ACROSS end

---@param low number
---@param high number
---@param from number the pixel of `low`
---@param to number the pixel of `high`
---@param warp fun(value: number): number
---@return fun(value: number): number
local function mapping(low, high, from, to, warp)
  local start, span = warp(low), warp(high) - warp(low)
  return function(value)
    return from + (to - from) * (span > 0 and (warp(math.max(low, math.min(high, value))) - start) / span or 0.5)
  end
end

---@param x number
---@return number
local function identity(x) return x end

---@param x number
---@return string
local function in_full(x) return ("%.10g"):format(x) end

---If one tick is very small or very large, all get an exponent.
---@param ticks number[]
---@return string[]
local function labels_of(ticks)
  local labels, is_far = {}, false
  for _, tick in ipairs(ticks) do is_far = is_far or tick ~= 0 and math.abs(tick) < 1e-3 or math.abs(tick) >= 1e7 end
  for i, tick in ipairs(ticks) do
    local digits, power = ("%.6e"):format(tick):match "^(.-)%.?0*e(.*)"
    labels[i] = is_far and tick ~= 0 and digits .. "e" .. tonumber(power) or in_full(tick)
  end
  return labels
end

---The scale from the first of these ticks to the last.
---@param ticks number[]
---@param from number
---@param to number
---@param warp fun(value: number): number
---@return Scale
local function ticked(ticks, from, to, warp)
  local low, high = ticks[1], ticks[#ticks]
  return { low = low, high = high, ticks = ticks, labels = labels_of(ticks), at = mapping(low, high, from, to, warp) }
end

---A linear scale whose ends are round numbers around [low, high].
---@param low number
---@param high number
---@param from number
---@param to number
---@return Scale
local function linear(low, high, from, to)
  low, high = math.max(low, -LARGEST), math.min(high, LARGEST)
  local count = math.max(2, math.min(TICKS, math.abs(to - from) / gap_of(from, to) - 1))
  local rough = math.max(high - low, math.abs(high) * 1e-3, 1 / LARGEST) / count
  local step = 10 ^ math.floor(math.log10(rough))
  step = step * (rough > 5 * step and 10 or rough > 2 * step and 5 or rough > step and 2 or 1)
  local first, ticks = math.floor(low / step), {}
  for i = 0, math.max(1, math.ceil(high / step) - first) do ticks[i + 1] = (first + i) * step end
  return ticked(ticks, from, to, identity)
end

---A logarithmic scale whose ends are ticks around [low, high]: powers of ten and, where there is room, some between.
---@param low number above 0
---@param high number
---@param from number
---@param to number
---@return Scale
function scale.log(low, high, from, to)
  low = math.min(math.max(low, 1 / LARGEST), LARGEST) / LOG_MARGIN
  high = math.max(math.min(high, LARGEST), low) * LOG_MARGIN
  local gap, ticks, kind = gap_of(from, to) * math.log10(high / low) / math.abs(to - from), {}, 1
  while DIGITS[kind + 1] and DIGITS[kind].apart < gap do kind = kind + 1 end
  local stride = math.min(math.ceil(gap), math.log10(LARGEST))
  for power = stride * math.floor(math.log10(low) / stride), math.log10(high) + stride, stride do
    for _, digit in ipairs(DIGITS[kind]) do
      local tick = digit * 10 ^ power
      if tick <= low then ticks = {} end
      if (ticks[#ticks] or 0) < high then ticks[#ticks + 1] = tick end
    end
  end
  return ticked(ticks, from, to, math.log)
end

---A logarithmic scale has no place for 0, which is what an exact result's error is. It gets one before the start.
---@param from number
---@param to number
---@param make fun(from: number): Scale of the other values
---@return Scale
local function with_zero(from, to, make)
  local rest = make(from + (to < from and -1 or 1) * gap_of(from, to) * 0.8)
  return {
    low = 0, high = rest.high, ticks = { 0, unpack(rest.ticks) }, labels = { "0", unpack(rest.labels) },
    at = function(value) return value > 0 and rest.at(value) or from end,
  }
end

---@param log boolean?
---@return Range empty
function scale.range(log) return { low = math.huge, high = -math.huge, log = log } end

---Widens a range to hold a value.
---@param range Range
---@param value number
function scale.include(range, value)
  if range.log and value <= 0 then
    range.has_zero = true
  else
    range.low, range.high = math.min(range.low, value), math.max(range.high, value)
  end
end

---@param range Range
---@param from number
---@param to number
---@return Scale
function scale.over(range, from, to)
  local low, high = range.low, range.high
  if not range.log then return linear(low, low == 0 and high == 0 and 1 or high, from, to) end
  if low > high then low, high = 1, 1 end
  local function make(start) return scale.log(low, high, start, to) end
  return range.has_zero and with_zero(from, to, make) or make(from)
end

---A scale for a swept parameter: logarithmic if that is asked for or its values are spaced more like powers, and ticked
---at those of them that are far enough apart to label.
---@param levels number[] rising; none negative if `log`
---@param from number
---@param to number
---@param log boolean?
---@return Scale
function scale.of_levels(levels, from, to, log)
  local low, high, middle = levels[1], levels[#levels], levels[math.ceil(#levels / 2)]
  if log and low == 0 and high > 0 then
    local above = {}
    for _, level in ipairs(levels) do above[#above + 1] = level > 0 and level or nil end
    return with_zero(from, to, function(start) return scale.of_levels(above, start, to, true) end)
  end
  local is_log = low > 0 and (log or high >= 4 * low
    and math.abs(middle - math.sqrt(low * high)) < math.abs(middle - (low + high) / 2))
  local at, ticks, labels = mapping(low, high, from, to, is_log and math.log or identity), {}, {}
  for _, level in ipairs(levels) do
    local label = in_full(level)
    if not ticks[1] or at(level) - at(ticks[#ticks]) >= math.max(GAP_ACROSS, 7 * #label) then
      ticks[#ticks + 1], labels[#labels + 1] = level, label
    end
  end
  return { low = low, high = high, ticks = ticks, labels = labels, at = at }
end

return scale

-- Scales: from values to pixels, with round numbers for ticks.
---@class Scale
---@field low number
---@field high number
---@field ticks number[]
---@field at fun(value: number): number

local scale = {}

local TICKS, MAX_DECADES, LARGEST = 5, 8, 1e30

---@param low number
---@param high number
---@param from number the pixel of `low`
---@param to number the pixel of `high`
---@param warp fun(value: number): number
---@return fun(value: number): number
local function mapping(low, high, from, to, warp)
  local start, span = warp(low), warp(high) - warp(low)
  return function(value) return from + (to - from) * (span > 0 and (warp(value) - start) / span or 0.5) end
end

---@param x number
---@return number
local function identity(x) return x end

---A linear scale whose ends are round numbers around [low, high].
---@param low number
---@param high number
---@param from number
---@param to number
---@return Scale
function scale.linear(low, high, from, to)
  low, high = math.max(low, -LARGEST), math.min(high, LARGEST)
  local rough = math.max(high - low, math.abs(high) * 1e-3, 1 / LARGEST) / TICKS
  local step = 10 ^ math.floor(math.log10(rough))
  step = step * (rough > 5 * step and 10 or rough > 2 * step and 5 or rough > step and 2 or 1)
  local first, ticks = math.floor(low / step), {}
  for i = 0, math.max(1, math.ceil(high / step) - first) do ticks[i + 1] = (first + i) * step end
  low, high = ticks[1], ticks[#ticks]
  return { low = low, high = high, ticks = ticks, at = mapping(low, high, from, to, identity) }
end

---A logarithmic scale from low to high, ticked at powers of ten and, if it spans few, at 2 and 5 times those.
---@param low number above 0
---@param high number
---@param from number
---@param to number
---@return Scale
function scale.log(low, high, from, to)
  low = math.min(math.max(low, 1 / LARGEST), LARGEST)
  high = math.max(math.min(high, LARGEST), 3 * low)
  local decades, ticks = math.log10(high / low), {}
  for power = math.floor(math.log10(low)), math.log10(high), math.ceil(decades / MAX_DECADES) do
    for _, digit in ipairs(decades < 3 and { 1, 2, 5 } or { 1 }) do
      local tick = digit * 10 ^ power
      if tick >= low and tick <= high then ticks[#ticks + 1] = tick end
    end
  end
  return { low = low, high = high, ticks = ticks, at = mapping(low, high, from, to, math.log) }
end

---A scale for a swept parameter: logarithmic if its values are spaced more like powers, and ticked at those of them
---that are far enough apart to label.
---@param levels number[] rising
---@param from number
---@param to number
---@param gap number pixels between ticks, at least
---@return Scale
function scale.of_levels(levels, from, to, gap)
  local low, high, middle = levels[1], levels[#levels], levels[math.ceil(#levels / 2)]
  local is_log = low > 0 and high >= 4 * low
    and math.abs(middle - math.sqrt(low * high)) < math.abs(middle - (low + high) / 2)
  local at, ticks = mapping(low, high, from, to, is_log and math.log or identity), {}
  for _, level in ipairs(levels) do
    if not ticks[1] or at(level) - at(ticks[#ticks]) >= gap then ticks[#ticks + 1] = level end
  end
  return { low = low, high = high, ticks = ticks, at = at }
end

return scale

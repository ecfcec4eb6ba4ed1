-- Judges a new timing against an old one from their samples, and says so when the samples cannot tell.
local judge = {}

local MIN_SAMPLES, Z_99 = 3, 2.576
local FEWEST_KEPT, OUTLIER_RANGES = 5, 2
local DRIFT_PER_RANGE, MOST_DRIFT = 10, 0.5

---@param line Line
---@return number[]
local function sorted_samples(line)
  local sorted = {}
  for i, sample in ipairs(line.samples) do sorted[i] = sample end
  table.sort(sorted)
  return sorted
end

---The samples at a pair of quantiles, such as 0.1 and 0.9; the median twice if there are none.
---@param line Line
---@param tail number
---@return number low, number high
function judge.spread(line, tail)
  local sorted = sorted_samples(line)
  local outside = math.floor(tail * #sorted)
  return sorted[1 + outside] or line.us, sorted[#sorted - outside] or line.us
end

---Where the true median lies, with about 99% confidence and no assumption about the noise's shape: the number of
---samples below it is binomial. In a short series the interval reaches both ends, so one sample far above all the
---others is set aside first.
---@param sorted number[]
---@return number low, number high
local function median_interval(sorted)
  local n = #sorted
  if n > FEWEST_KEPT and sorted[n] - sorted[n - 1] > OUTLIER_RANGES * (sorted[n - 1] - sorted[1]) then n = n - 1 end
  local outside = math.max(0, math.floor((n - 1 - Z_99 * math.sqrt(n)) / 2))
  return sorted[1 + outside], sorted[n - outside]
end

---A CPU that is shared changes speed between processes by far more than the samples of one process show.
---@param line Line
---@param sorted number[]
---@return number fraction
local function drift(line, sorted)
  return line.device == "cpu" and math.min(MOST_DRIFT, DRIFT_PER_RANGE * (sorted[#sorted] / sorted[1] - 1)) or 0
end

---@param a number[]
---@param b number[]
---@return boolean
local function are_equal(a, b)
  for i = 1, math.max(#a, #b) do
    if a[i] ~= b[i] then return false end
  end
  return true
end

---@alias Judgement "faster"|"slower"|"same"|"unclear"

---A change counts only if it passes the threshold wherever in their intervals the two medians lie, and is "same" only
---if it passes it nowhere, or the two are one measurement.
---@param old Line
---@param new Line
---@param threshold number a fraction
---@return Judgement
function judge.timings(old, new, threshold)
  if #old.samples < MIN_SAMPLES or #new.samples < MIN_SAMPLES then return "unclear" end
  if are_equal(old.samples, new.samples) then return "same" end
  local before, after = sorted_samples(old), sorted_samples(new)
  local old_low, old_high = median_interval(before)
  local new_low, new_high = median_interval(after)
  local least, most, margin = new_low / old_high, new_high / old_low, 1 + threshold
  local wide_margin = margin * (1 + math.max(drift(old, before), drift(new, after)))
  if least > wide_margin then return "slower" end
  if most < 1 / wide_margin then return "faster" end
  return least >= 1 / margin and most <= margin and "same" or "unclear"
end

return judge

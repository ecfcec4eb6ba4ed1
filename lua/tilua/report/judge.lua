-- Judges a new timing against an old one from their samples, and says so when the samples cannot tell.
local judge = {}

local MIN_SAMPLES, Z_99 = 3, 2.576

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

---Where the true median lies, with 99% confidence and no assumption about the noise's shape: the number of samples
---below it is binomial. A CPU's timings drift too much for that, so there it is anywhere among the samples.
---@param line Line
---@return number low, number high
local function median_interval(line)
  local n = #line.samples
  local outside = line.device == "cpu" and 0 or math.max(0, math.floor((n - 1 - Z_99 * math.sqrt(n)) / 2))
  local sorted = sorted_samples(line)
  return sorted[1 + outside], sorted[n - outside]
end

---@alias Judgement "faster"|"slower"|"same"|"unclear"

---A change counts only if it passes the threshold wherever in their intervals the two medians lie, and is "same" only
---if it passes it nowhere.
---@param old Line
---@param new Line
---@param threshold number a fraction
---@return Judgement
function judge.timings(old, new, threshold)
  if #old.samples < MIN_SAMPLES or #new.samples < MIN_SAMPLES then return "unclear" end
  local old_low, old_high = median_interval(old)
  local new_low, new_high = median_interval(new)
  local least, most, margin = new_low / old_high, new_high / old_low, 1 + threshold
  if least > margin then return "slower" end
  if most < 1 / margin then return "faster" end
  return least >= 1 / margin and most <= margin and "same" or "unclear"
end

return judge

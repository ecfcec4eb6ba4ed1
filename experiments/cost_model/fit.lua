-- Least squares by Levenberg and Marquardt, on the logs of the weights and of the times. Only the order of one
-- product's configs matters. So an error that they share counts for little, as does a config that neither is fast nor
-- seems so, and the time that the model's choice loses counts as one more error.
local weights = require "cost_model.weights"

local SHARED_ERROR = 0.2 -- how much of it counts
local NEAR = 0.08 -- a config that is this much slower than the best counts half
local CHOICE, BLUR = 1, 0.015 -- how much a bad choice counts, and over what difference it is blurred
local OUTLIER = 0.04 -- errors beyond this count in proportion, not squared
local NUDGE, LONGEST_STEP, STIFFNESS = 1e-3, 0.5, 3e-4
local PRIOR = 0.03 -- the error that a weight costs for each factor of e that it strays from the earlier fit

local fit = {}

---@param list number[]
---@return number least
---@return integer place
local function least_of(list)
  local place = 1
  for i, x in ipairs(list) do place = x < list[place] and i or place end
  return list[place], place
end

---The chosen config's time over the best one's.
---@param all Measured[]
---@param values Weights
---@return number mean
---@return number worst
function fit.regret(all, values)
  local model, sum, worst = weights.model(values), 0, 1
  for _, measured in ipairs(all) do
    local ratio = measured.us[select(2, least_of(model(measured)))] / least_of(measured.us)
    sum, worst = sum + math.log(ratio), math.max(worst, ratio)
  end
  return math.exp(sum / math.max(#all, 1)), worst
end

---@param all Measured[]
---@param values Weights
---@return number[][] how much each config counts; a product's add up to 1
local function shares_under(all, values)
  local model, shares = weights.model(values), {}
  for p, measured in ipairs(all) do
    local logs, share, sum = model(measured), {}, 0
    local best, favourite = least_of(measured.us), least_of(logs)
    for i, us in ipairs(measured.us) do
      share[i] = 1 / (1 + (math.min(math.log(us / best), logs[i] - favourite) / NEAR) ^ 2)
      sum = sum + share[i]
    end
    for i = 1, #share do share[i] = share[i] / sum end
    shares[p] = share
  end
  return shares
end

---The log of the chosen config's time over the best one's, for a choice that is blurred so that it has a slope.
---@param logs number[] of the modelled times
---@param us number[]
---@return number
local function expected_loss(logs, us)
  local favourite, sum, chances = least_of(logs), 0, 0
  for i, x in ipairs(logs) do
    local chance = math.exp((favourite - x) / BLUR)
    sum, chances = sum + chance * us[i], chances + chance
  end
  return math.log(sum / chances / least_of(us))
end

---@param all Measured[]
---@param shares number[][]
---@param values Weights
---@return number[] errors whose squares are to be small
local function errors_under(all, shares, values)
  local model, errors = weights.model(values), {}
  for p, measured in ipairs(all) do
    local logs, shared = model(measured), 0
    local loss = expected_loss(logs, measured.us)
    for i, us in ipairs(measured.us) do
      logs[i] = logs[i] - math.log(us)
      shared = shared + shares[p][i] * logs[i]
    end
    errors[#errors + 1] = CHOICE * loss
    for i, x in ipairs(logs) do
      x = x - (1 - SHARED_ERROR) * shared
      errors[#errors + 1] = x * math.sqrt(shares[p][i] / math.sqrt(1 + (x / OUTLIER) ^ 2))
    end
  end
  return errors
end

---@param a number[]
---@param b number[]
---@return number
local function dot(a, b)
  local sum = 0
  for i = 1, #a do sum = sum + a[i] * b[i] end
  return sum
end

---Solves (matrix + damping I) x = right, which is positive definite and so needs no pivots.
---@param matrix number[][]
---@param right number[]
---@param damping number
---@return number[]
local function solve(matrix, right, damping)
  local rows, n = {}, #right
  for i = 1, n do
    rows[i] = { unpack(matrix[i]) }
    rows[i][i], rows[i][n + 1] = matrix[i][i] + damping, right[i]
  end
  for i, pivot in ipairs(rows) do
    for _, row in ipairs(rows) do
      local factor = row == pivot and 0 or row[i] / pivot[i]
      for j = i, n + 1 do row[j] = row[j] - factor * pivot[j] end
    end
  end
  local x = {}
  for i, row in ipairs(rows) do x[i] = row[n + 1] / row[i] end
  return x
end

---@param values Weights
---@param step table<integer, number> in the logs
---@return Weights
local function moved(values, step)
  local others = {}
  for i, x in ipairs(values) do
    others[i] = x * math.exp(math.max(math.min(step[i] or 0, LONGEST_STEP), -LONGEST_STEP))
  end
  return others
end

---@param errors_at fun(values: Weights): number[]
---@param values Weights
---@return Weights better or the same, if no step helps
local function descend(errors_at, values)
  local errors, slopes, matrix, right = errors_at(values), {}, {}, {}
  for i = 1, #values do
    slopes[i], matrix[i] = errors_at(moved(values, { [i] = NUDGE })), {}
    for r, x in ipairs(errors) do slopes[i][r] = (slopes[i][r] - x) / NUDGE end
    for j = 1, i do
      matrix[i][j] = dot(slopes[i], slopes[j])
      matrix[j][i] = matrix[i][j]
    end
    right[i] = -dot(slopes[i], errors)
  end
  for power = 0, 8 do
    local tried = moved(values, solve(matrix, right, STIFFNESS * 4 ^ power))
    local left = errors_at(tried)
    if dot(left, left) < dot(errors, errors) then return tried end
  end
  return values
end

---@param all Measured[]
---@param values Weights
---@param rounds integer
---@return Weights
function fit.improve(all, values, rounds)
  local earlier = values
  for _ = 1, rounds do
    local shares = shares_under(all, values)
    values = descend(function(tried)
      local errors = errors_under(all, shares, tried)
      for i, x in ipairs(tried) do errors[#errors + 1] = PRIOR * math.log(x / earlier[i]) end
      return errors
    end, values)
  end
  return values
end

return fit

-- The norms, cross-entropy and their gradients in plain Lua, from their definitions. Each gives a list of arrays.
local arrays = require "tests.support.arrays"

local oracle = {}

local function values(t) return t and arrays.read(t).values end

local function empty(shape, dtype) return { shape = { unpack(shape) }, dtype = dtype, values = {} } end

local function result_for(first, o) return empty(first.shape, o.out and o.out.dtype or o.dtype or first.dtype) end

-- Calls f(the index before the row's first, the width, the row's number from 1) for each row.
local function each_row(shape, f)
  local width = shape[#shape]
  for row = 1, arrays.count { unpack(shape, 1, #shape - 1) } do f((row - 1) * width, width, row) end
end

local function moments(op, s, before, width, eps)
  local mean, squares = 0, 0
  for j = 1, op == "layernorm" and width or 0 do mean = mean + s[before + j] / width end
  for j = 1, width do squares = squares + (s[before + j] - mean) ^ 2 end
  return mean, math.sqrt(squares / width + (eps or op == "layernorm" and 1e-5 or 1e-6))
end

function oracle.norm(op, x, o)
  local s, residual, weight, bias, y = values(x), values(o.residual), values(o.weight), values(o.bias), result_for(x, o)
  for i, added in ipairs(residual or {}) do s[i] = s[i] + added end
  each_row(x.shape, function(before, width)
    local mean, deviation = moments(op, s, before, width, o.eps)
    for j = 1, width do
      y.values[before + j] = (s[before + j] - mean) / deviation * (weight and weight[j] or 1) + (bias and bias[j] or 0)
    end
  end)
  return { y, residual and { shape = y.shape, dtype = o.residual.dtype, values = s } }
end

-- By the chain rule, through the variance and then the mean.
function oracle.norm_backward(op, dy, x, o)
  local s, d, residual, weight, dx = values(x), values(dy), values(o.residual), values(o.weight), result_for(dy, o)
  local dweight, dbias = empty({ x.shape[#x.shape] }, "f32"), empty({ x.shape[#x.shape] }, "f32")
  for j = 1, dweight.shape[1] do dweight.values[j], dbias.values[j] = 0, 0 end
  each_row(x.shape, function(before, width)
    local mean, deviation = moments(op, s, before, width, o.eps)
    local dvariance, dmean = 0, 0
    for j = 1, width do
      local i = before + j
      dx.values[i] = d[i] * (weight and weight[j] or 1) / deviation
      dvariance, dmean = dvariance - dx.values[i] * (s[i] - mean) / (2 * deviation ^ 2), dmean - dx.values[i]
      dweight.values[j], dbias.values[j] = dweight.values[j] + d[i] * (s[i] - mean) / deviation, dbias.values[j] + d[i]
    end
    for i = before + 1, before + width do
      dx.values[i] = dx.values[i] + (dvariance * 2 * (s[i] - mean) + (op == "layernorm" and dmean or 0)) / width
        + (residual and residual[i] or 0)
    end
  end)
  local results = { dx, o.weight and dweight }
  results[#results + 1] = o.bias and dbias
  return results
end

function oracle.cross_entropy(logits, targets, o)
  local x, classes, rows = values(logits), values(targets), { unpack(logits.shape, 1, #logits.shape - 1) }
  local loss, lse = empty(rows, "f32"), empty(rows, "f32")
  each_row(logits.shape, function(before, width, row)
    local sum = 0
    for j = 1, width do sum = sum + math.exp(x[before + j]) end
    lse.values[row] = math.log(sum)
    loss.values[row] = classes[row] == (o.ignore or -100) and 0 or math.log(sum) - x[before + classes[row] + 1]
  end)
  return { loss, lse }
end

function oracle.cross_entropy_backward(dloss, logits, targets, lse, o)
  local x, classes, logs, result = values(logits), values(targets), values(lse), result_for(logits, o)
  local factors = type(dloss) ~= "number" and arrays.broadcast(arrays.read(dloss), lse.shape)
  each_row(logits.shape, function(before, width, row)
    local factor = classes[row] == (o.ignore or -100) and 0 or factors and factors[row] or dloss
    for j = 1, width do
      result.values[before + j] = factor * (math.exp(x[before + j] - logs[row]) - (j - 1 == classes[row] and 1 or 0))
    end
  end)
  return { result }
end

return oracle

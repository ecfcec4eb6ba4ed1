-- What docs/reference/chains.md says that a chain does, in plain Lua. A step is a method's name and its arguments.
local arrays = require "tests.support.arrays"

local oracle = {}

local exp, tanh, sqrt, pi = math.exp, math.tanh, math.sqrt, math.pi

local function sigmoid(x) return (1 + tanh(x / 2)) / 2 end

local function clamp(x, low, high) return x < low and low or x > high and high or x end

-- The series whose terms all have one sign. Beyond 6 it is 1 to the last bit.
local function erf(x)
  if math.abs(x) > 6 then return clamp(x, -1, 1) end
  local sum, term, n = x, x, 1
  while math.abs(term) > 1e-17 * math.abs(sum) do
    n = n + 2
    term = term * 2 * x * x / n
    sum = sum + term
  end
  return 2 / sqrt(pi) * exp(-x * x) * sum
end

---T.math on numbers, as far as the tests' maps use it.
oracle.math = {
  erf = erf, sigmoid = sigmoid, tanh = tanh, sqrt = sqrt, abs = math.abs,
  lt = function(a, b) return a < b and 1 or 0 end,
  where = function(condition, yes, no) return condition ~= 0 and yes or no end,
}

---x times a weight that rises from 0 to 1. `weight` gives its slope too.
local function weighted(weight)
  return function(x)
    local w, slope = weight(x)
    return w == 0 and 0 or x * w, w + x * slope
  end
end

local function swish(beta)
  return weighted(function(x)
    local s = sigmoid(beta * x)
    return s, beta * s * (1 - s)
  end)
end

-- Each gives its value and its slope.
local ACTIVATIONS = {
  none = function(x) return x, 1 end,
  relu = function(x) return clamp(x, 0, math.huge), x > 0 and 1 or 0 end,
  relu_sq = function(x) return clamp(x, 0, math.huge) ^ 2, 2 * clamp(x, 0, math.huge) end,
  gelu_tanh = weighted(function(x)
    local s = sigmoid(sqrt(8 / pi) * (x + 0.044715 * x ^ 3))
    return s, s * (1 - s) * sqrt(8 / pi) * (1 + 0.134145 * x ^ 2)
  end),
  gelu_erf = weighted(function(x) return (1 + erf(x / sqrt(2))) / 2, exp(-x ^ 2 / 2) / sqrt(2 * pi) end),
  silu = swish(1),
  sigmoid = function(x) return sigmoid(x), sigmoid(x) * (1 - sigmoid(x)) end,
  tanh = function(x) return tanh(x), math.cosh(x) ^ -2 end,
  exp = function(x) return exp(x), exp(x) end,
}

oracle.ACTIVATIONS = ACTIVATIONS

-- A gate is act(g) (u + shift).
local GATES = {
  glu = { act = ACTIVATIONS.sigmoid, shift = 0 },
  swiglu = { act = ACTIVATIONS.silu, shift = 0 },
  swiglu_oai = { act = swish(1.702), shift = 1 },
  reglu = { act = ACTIVATIONS.relu, shift = 0 },
  geglu = { act = ACTIVATIONS.gelu_tanh, shift = 0 },
}

local function widened(shape, factor)
  shape = { unpack(shape) }
  shape[#shape] = shape[#shape] * factor
  return shape
end

local function each(x, f) return arrays.generate(x.shape, function(i) return (f(x.values[i], i)) end) end

local function lined_up(v, x) return arrays.broadcast(arrays.read(v), x.shape) end

local function gated(x, gate, limit)
  return arrays.generate(widened(x.shape, 1 / 2), function(i)
    local g, u = clamp(x.values[2 * i - 1], -math.huge, limit), clamp(x.values[2 * i], -limit, limit)
    return gate.act(g) * (u + gate.shift)
  end)
end

local function keep(run, x, where)
  local dtype = type(where) == "string" and where or where.dtype
  table.insert(run.kept, { shape = x.shape, values = x.values, dtype = dtype, tensor = where ~= dtype and where })
end

---Each takes the run, the running value and the step's arguments, and gives the next value.
local STEPS = {}

function STEPS.mul(_, x, v)
  v = lined_up(v, x)
  return each(x, function(value, i) return value * v[i] end)
end

function STEPS.add(_, x, v, w)
  v, w = lined_up(v, x), arrays.read(w).values[1]
  return w == 0 and x or each(x, function(value, i) return value + w * v[i] end)
end

function STEPS.bias(run, x, v)
  v = arrays.read(v)
  local width = x.shape[#x.shape]
  return each(x, function(value, i)
    local row = #v.shape == 1 and 0 or run.batch_of(math.floor((i - 1) / width))
    return value + v.values[row * width + (i - 1) % width + 1]
  end)
end

function STEPS.clamp(_, x, low, high) return each(x, function(value) return clamp(value, low, high) end) end

function STEPS.act(_, x, name) return GATES[name] and gated(x, GATES[name], math.huge) or each(x, ACTIVATIONS[name]) end

function STEPS.swiglu_oai(_, x, limit) return gated(x, GATES.swiglu_oai, limit) end

function STEPS.keep(run, x, where)
  keep(run, x, where or run.dtype)
  return x
end

function STEPS.map(_, x, formula, v, w)
  local f = formula(oracle.math)
  v, w = lined_up(v, x), lined_up(w, x)
  return each(x, function(value, i) return f(value, v[i], w[i]) end)
end

function STEPS.dact(run, x, name, pre, where)
  local gate, before = GATES[name], arrays.read(pre)
  local act = gate and gate.act or ACTIVATIONS[name]
  keep(run, gate and gated(before, gate, math.huge) or each(before, act), where or pre.dtype)
  return each(before, function(value, i)
    if not gate then return x.values[i] * select(2, act(value)) end
    if i % 2 == 0 then return x.values[i / 2] * act(before.values[i - 1]) end
    return x.values[(i + 1) / 2] * select(2, act(value)) * (before.values[i + 1] + gate.shift)
  end)
end

---The final value, and what was kept, each with its `dtype` and any `tensor` that was named for it. `dtype` is
---the default for those, and `batch_of` gives the batch or group of a row, both counted from 0 through all of x.
function oracle.run(x, steps, dtype, batch_of)
  local run = { kept = {}, dtype = dtype, batch_of = batch_of }
  for _, step in ipairs(steps) do x = STEPS[step[1]](run, x, unpack(step, 2)) end
  return x, run.kept
end

return oracle

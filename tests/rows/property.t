-- Seeded random norms and losses, forward and backward, of any width, stride, dtype, option and config.
local T = require "tilua"
local test = require "tilua.test"
local arrays = require "tests.support.arrays"
local draw = require "tests.support.draw"
local oracle = require "tests.support.row_oracle"
local trials = require "tests.support.trials"

local pick, chance, random = draw.pick, draw.chance, math.random

local FLOATS = { "bf16", "bf16", "f16", "f32", trials.on_cpu and "f64" or nil }
local SMALL_FLOATS = { "bf16", "f16", "f32", "f64" }
local OCTAVES = trials.on_cpu and 9 or test.small and 14 or 18

local function maybe(p, value) return chance(p) and value or nil end

local function draw_dims()
  local columns = chance(0.3) and 2 ^ random(0, OCTAVES) or math.floor(2 ^ (random() * OCTAVES))
  local rows = random(math.max(3, math.floor(2 ^ (random() * (OCTAVES + 2)) / columns)))
  -- A row may get 16 blocks, and racecheck takes minutes over a hundred thousand.
  if test.small then rows = math.min(rows, 40) end
  return chance(0.6) and { rows, columns } or pick { { columns }, { 2, rows, columns }, { 2, 1, rows, columns } }
end

-- Half of the calls have only contiguous operands, whose rows then start alike.
local function drawer()
  local plain = chance(0.5)
  return function(dims, dtype) return plain and T.randn(dims, dtype) or draw.strided(dims, dtype) end
end

local function draw_sharing()
  return { threads_per_row = maybe(0.5, 2 ^ random(0, 9)), block_threads = maybe(0.3, 2 ^ random(5, 9)),
    cluster = maybe(0.4, draw.cluster()), split = maybe(0.2, random(12)) }
end

local function draw_window_config()
  local config = draw_sharing()
  config.shared_kib = maybe(0.5, pick { 1, 4, 16, 33, 90 })
  return config
end

local function draw_backward_config()
  local config = draw_sharing()
  config.stages, config.blocks_per_sm = maybe(0.5, random(2, 4)), maybe(0.5, 1)
  return config
end

local function common_options()
  return { batch_invariant = chance(0.15), backend = maybe(trials.on_cpu and 0 or 0.2, "portable") }
end

local function draw_result(o, values, dims, in_place)
  if chance(0.3) then
    o.out = chance(0.5) and pick(in_place) or values(dims, pick(FLOATS))
  else
    o.dtype = maybe(0.2, pick(FLOATS))
  end
end

local function norm_options(op, values, dims, dtype, ...)
  local o, in_place = common_options(), { ... }
  local function term(size) return values(size, chance(0.6) and dtype or pick(SMALL_FLOATS)) end
  o.weight, o.eps = maybe(0.7, term { dims[#dims] }), maybe(0.3, pick { 1e-3, 0.5 })
  o.bias = op == "layernorm" and maybe(0.7, term { dims[#dims] }) or nil
  o.residual = chance(0.5) and term(dims) or nil
  in_place[#in_place + 1] = o.residual and o.residual.dtype ~= "f64" and o.residual or nil
  draw_result(o, values, dims, in_place)
  return o
end

for _, op in ipairs { "rmsnorm", "layernorm" } do
  test(op, function()
    trials.each(function(label)
      local values, dims, dtype = drawer(), draw_dims(), pick(FLOATS)
      local x = values(dims, dtype)
      local o = norm_options(op, values, dims, dtype, x)
      trials.hold(label, function() return T[op](x, o) end, function() return oracle.norm(op, x, o) end,
        arrays.count(dims), o, draw_window_config)
    end)
  end)

  test(op .. "_backward", function()
    trials.each(function(label)
      local values, dims, dtype = drawer(), draw_dims(), pick(FLOATS)
      local dy, x = values(dims, dtype), values(dims, chance(0.6) and dtype or pick(FLOATS))
      local o = norm_options(op, values, dims, dtype, dy, x)
      trials.hold(label, function() return T[op .. "_backward"](dy, x, o) end,
        function() return oracle.norm_backward(op, dy, x, o) end, arrays.count(dims), o, draw_backward_config)
    end)
  end)
end

-- As a list or a tensor, with some ignored.
local function draw_targets(dims, o)
  local rows, list = { unpack(dims, 1, #dims - 1) }, {}
  o.ignore = maybe(0.3, pick { -1, 0 })
  for i = 1, arrays.count(rows) do list[i] = chance(0.2) and (o.ignore or -100) or random(0, dims[#dims] - 1) end
  return chance(0.3) and list or T.tensor(list, pick { "i32", "i64" }):reshape(rows), rows
end

test("cross_entropy", function()
  trials.each(function(label)
    local dims, o = draw_dims(), common_options()
    local logits, targets = drawer()(dims, pick(FLOATS)), draw_targets(dims, o)
    trials.hold(label, function() return T.cross_entropy(logits, targets, o) end,
      function() return oracle.cross_entropy(logits, targets, o) end, arrays.count(dims), o, draw_window_config)
  end)
end)

test("cross_entropy_backward", function()
  trials.each(function(label)
    local values, dims, o = drawer(), draw_dims(), common_options()
    local logits, targets, rows = values(dims, pick(FLOATS)), draw_targets(dims, o)
    local lse = select(2, T.cross_entropy(logits, targets, o)):to(pick { "f32", "f32", "f64", "bf16" })
    local dloss = chance(0.3) and pick { 1, -0.25 }
      or T.randn(chance(0.7) and rows or draw.thinned(rows), pick(SMALL_FLOATS))
    draw_result(o, values, dims, { logits })
    trials.hold(label, function() return T.cross_entropy_backward(dloss, logits, targets, lse, o) end,
      function() return oracle.cross_entropy_backward(dloss, logits, targets, lse, o) end, arrays.count(dims), o,
      draw_window_config)
  end)
end)

test("every config that the tuner lists is right, and gives the same bits each time", function()
  test.needs_gpu()
  for _, dims in ipairs(test.small and { { 37, 200 } } or { { 3001, 200 }, { 67, 50257 } }) do
    local x, weight, targets = T.randn(dims), T.randn { dims[2] }, T.randint({ dims[1] }, 0, dims[2])
    local _, lse = T.cross_entropy(x, targets)
    for _, op in ipairs {
      function(config) return T.layernorm(x, { weight = weight, bias = weight, config = config }) end,
      function(config) return T.layernorm_backward(x, x, { weight = weight, bias = weight, config = config }) end,
      function(config) return T.cross_entropy(x, targets, { config = config }) end,
      function(config) return T.cross_entropy_backward(1, x, targets, lse, { config = config }) end,
    } do
      local configs = T.configs(op)
      test.ok(#configs > 1)
      for _, config in ipairs(configs) do
        test.checks(function() return op(config) end)
        for i, result in ipairs { op(config) } do
          test.ok(T.compare(select(i, op(config)), result, { rtol = 0, atol = 0 }))
        end
      end
    end
  end
end)

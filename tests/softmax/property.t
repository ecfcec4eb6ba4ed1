-- Seeded random softmax calls, dense and sparse, forward and backward, each held to the float64 reference. On the CPU
-- the reference is what runs, and it is held to an oracle in plain Lua.
-- TILUA_TEST_CASES sets how many of each kind are drawn.
local T = require "tilua"
local test = require "tilua.test"
local arrays = require "tests.support.arrays"
local draw_cluster = require("tests.support.draw").cluster
local oracle = require "tests.support.softmax_oracle"

local ON_CPU = T.device() == "cpu"
local SMALL = test.small or ON_CPU
local CASES = tonumber(os.getenv "TILUA_TEST_CASES") or test.small and 30 or ON_CPU and 200 or 400
local FLOATS = { "bf16", "f16", "f32", ON_CPU and "f64" or nil }

local function pick(list) return list[math.random(#list)] end

local function one_in(n) return math.random(n) == 1 end

local function maybe(n, value) return one_in(n) and value or nil end

-- Contiguous, or with the last axes swapped, or cut at any offset from rows that hold NaN beyond it.
local function strided(source)
  local dims, kind = source.shape, math.random(6)
  local rank, ranges = #dims, {}
  if kind <= 3 then return source end
  if kind == 4 and rank > 1 then return source:t():contiguous():t() end
  local before, columns = pick { 0, 1, 3, 8 }, dims[rank]
  for axis = 1, rank do ranges[axis] = axis < rank and { 0, dims[axis] } or { before, before + columns } end
  dims[rank] = before + columns + pick { 0, 1, 8, 13 }
  if rank > 1 then dims[rank - 1] = dims[rank - 1] + math.random(0, 1) end
  return T.full(dims, source.dtype:find "i" and 1 or 0 / 0, source.dtype):slice(unpack(ranges)):copy(source)
end

local function draw_values(dims, dtype) return strided(T.randn(dims, { dtype = dtype, scale = pick { 1, 1, 8 } })) end

local function draw_mask(dims, mode)
  if mode == "keep" then return strided(T.randint(dims, 0, 3):to(pick { "i32", "i64", "bf16", "f32" })) end
  if one_in(2) then return draw_values(dims, pick(FLOATS)) end
  return strided(-1 / T.randint(dims, 0, 3):to(pick(FLOATS)))
end

local function draw_terms(o, dims)
  local rank, bias_dims = #dims, {}
  for axis = math.random(rank), rank do table.insert(bias_dims, one_in(4) and 1 or dims[axis]) end
  o.key_mask_mode, o.mask_mode = pick { "add", "keep" }, pick { "add", "keep" }
  o.bias = one_in(2) and draw_values(bias_dims, pick { "bf16", "f16", "f32", "f64" }) or nil
  o.key_mask = rank > 1 and one_in(2) and draw_mask({ dims[1], dims[rank] }, o.key_mask_mode) or nil
  o.mask = rank > 1 and one_in(2) and draw_mask({ dims[rank - 1], dims[rank] }, o.mask_mode) or nil
end

local function draw_config()
  if one_in(4) then
    return { algorithm = "tiled", threads_per_row = maybe(2, 2 ^ math.random(0, 5)),
      block_threads = maybe(2, 2 ^ math.random(5, 10)), shared_kib = maybe(2, math.random(40)) }
  end
  return {
    algorithm = pick { "online", "two_pass" }, threads_per_row = maybe(2, 2 ^ math.random(0, 10)),
    block_threads = maybe(3, 2 ^ math.random(5, 10)), cluster = maybe(2, draw_cluster()),
    split = maybe(5, math.random(40)), shared_kib = maybe(2, pick { 1, 4, 16, 33, 99 }),
  }
end

-- Now and then fills part of the first row with a value that is not finite.
local function spoil(x)
  if not one_in(4) then return end
  local values, ranges = x.values or x, {}
  for axis, size in ipairs(values.shape) do
    ranges[axis] = { 0, (axis < #values.shape or one_in(2)) and math.min(size, 1) or size }
  end
  local part = values:slice(unpack(ranges))
  part:copy(T.full(part.shape, pick { -math.huge, -math.huge, math.huge, 0 / 0 }, x.dtype))
end

local function hold_to_oracle(call, x, y, o, label)
  o.backend = nil
  if not y then spoil(x) end
  if o.causal == true and one_in(2) then o.causal = "top_left" end
  if o.key_mask and one_in(4) then o.key_mask = draw_mask({ o.key_mask.shape[2] }, o.key_mask_mode) end
  if y and o.out and one_in(3) then o.out = y end
  local want = y and oracle.backward(x, y, o) or oracle.forward(x, o)
  local got = call()
  test.equal(arrays.difference(got, want), nil, label)
  test.ok(not o.out or rawequal(got, o.out), label .. ": out is returned")
end

-- Checks one call on operands from `draw`, which stand for tensors of the shape `dims`.
local function check_call(dims, draw, label)
  local dtype, backward = pick(FLOATS), one_in(3)
  local x, y = draw(dtype), backward and draw(dtype)
  local o = { scale = maybe(2, pick { 0.125, 0.3, 2.5, -1.5 }), backend = maybe(4, "portable") }
  if one_in(3) then o.out = one_in(3) and x or draw(pick(FLOATS)) else o.dtype = maybe(3, pick(FLOATS)) end
  if not backward then o.causal = one_in(3) and pick { true, "bottom_right" } end
  if not backward and one_in(3) then draw_terms(o, dims) end
  if not backward and one_in(8) then o.batch_invariant = true end
  local function call() return backward and T.softmax_backward(x, y, o) or T.softmax(x, o) end
  if ON_CPU then return hold_to_oracle(call, x, y, o, label) end
  local wants_config = not one_in(4)
  while true do
    o.config = wants_config and draw_config() or nil
    local ran, verdict = pcall(T.check, call)
    if ran then return test.ok(verdict, not verdict.ok and label .. "\n" .. tostring(T.explain(call)) or nil) end
    if not (wants_config and verdict:find "the config is illegal") then error(label .. ": " .. verdict, 0) end
  end
end

local function for_seeds(body)
  for seed = 1, CASES do
    math.randomseed(seed)
    T.seed(seed)
    body("seed " .. seed)
  end
end

test("dense rows of any width, stride, dtype, option and config", function()
  for_seeds(function(label)
    local octaves = ON_CPU and 11 or test.small and 15 or 19
    local columns = one_in(3) and 2 ^ math.random(0, octaves) or math.floor(2 ^ (math.random() * octaves))
    local rows = math.random(math.max(2, math.min(300, math.floor(2 ^ (octaves - 2) / columns))))
    local dims = one_in(2) and { rows, columns } or pick { { columns }, { 2, rows, columns }, { 2, 3, rows, columns } }
    check_call(dims, function(dtype) return draw_values(dims, dtype) end, label)
  end)
end)

test("narrow rows that lie end to end", function()
  for_seeds(function(label)
    local dims = { math.random(3), math.random(SMALL and 40 or 200), math.floor(2 ^ (math.random() * 10)) }
    check_call(dims, function(dtype) return T.randn(dims, dtype) end, label)
  end)
end)

test("sparse rows of any layout, orientation, stride, dtype, option and config", function()
  for_seeds(function(label)
    local block, batch = pick { 16, 16, 32, SMALL and 32 or 64, SMALL and 16 or 128 }, math.random(2)
    local size = { rows = block * math.random(4), cols = block * pick { 1, 3, 6, SMALL and 9 or 40 } }
    size.block, size.heads, size.density = block, math.random(2), pick { 0.1, 0.4, 0.9 }
    local L = T.layout.random(size)
    size.density, size.keep = nil, function(_, r) return r == 0 end
    if one_in(2) then L = L + T.layout.from_function(size) end
    check_call({ batch, L.heads, size.rows, size.cols }, function(dtype)
      local values = draw_values({ batch, L.nnz, block, block }, dtype)
      return one_in(4) and T.sparse(values, L:t()):t() or T.sparse(values, L)
    end, label)
  end)
end)

test("every config that the tuner lists is right, and gives the same bits each time", function()
  test.needs_gpu()
  local L = T.layout.longformer { seq = 256, block = 32 }
  local operands = { T.sparse(T.randn { 1, L.nnz, 32, 32 }, L), T.randn { 37, 200 } }
  if not test.small then operands[3], operands[4] = T.randn({ 3, 50257 }, "f32"), T.randn { 1, 2 ^ 20 + 1 } end
  for _, x in ipairs(operands) do
    for _, backward in ipairs { false, true } do
      local function op(o) return backward and T.softmax_backward(x, x, o) or T.softmax(x, o) end
      local configs = T.configs(op)
      test.ok(#configs > 1)
      for _, config in ipairs(configs) do
        test.checks(function() return op { config = config } end)
        test.equal(op { config = config }, op { config = config })
      end
    end
  end
end)

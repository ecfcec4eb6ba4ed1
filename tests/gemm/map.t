-- :map: tracing, its float64 meaning, and the kernels compiled for it.
local T = require "tilua"
local test = require "tilua.test"
local dispatch = require "tilua.ops.dispatch"
local nvrtc = require "tests.support.nvrtc"
local products = require "tests.support.products"

local M, chain = T.math, T.chain()

local function value(f, x, ...)
  return T.apply(T.tensor({ x }, "f64"), chain:map(f, ...), { backend = "reference" }):get(0)
end

test("every operator and function", function()
  test.close(value(function(x, y) return -(x + 1) * (2 - y) / x ^ 3 + 2 ^ x + x ^ 0.5 end, 4, 7), 18.390625)
  for name, want in pairs { exp = 1.284025417, log = -1.386294361, sqrt = 0.5, rsqrt = 2, tanh = 0.244918662,
    erf = 0.276326390, sigmoid = 0.562176501, abs = 0.25 } do
    test.close(value(M[name], 0.25), want, name)
  end
  for name, want in pairs { min = { 1, 2, 2 }, max = { 2, 2, 3 }, lt = { 1, 0, 0 }, le = { 1, 1, 0 }, gt = { 0, 0, 1 },
    ge = { 0, 1, 1 }, eq = { 0, 1, 0 }, ne = { 1, 0, 1 } } do
    test.equal({ value(M[name], 1, 2), value(M[name], 2, 2), value(M[name], 3, 2) }, want, name)
  end
  test.equal(value(function(x) return M.where(M.lt(x, 0), M.log(x), 5) end, 1), 5)
  test.equal({ value(function() return 3 end, 1), value(function(_, y) return y end, 1, 2) }, { 3, 2 })
end)

test("the function is traced once", function()
  local calls = 0
  local doubling = chain:map(function(x)
    calls = calls + 1
    return 2 * x
  end)
  for _ = 1, 2 do products.all_equal(T.apply(T.ones { 4 }, doubling, { backend = "reference" }), 2) end
  test.equal(calls, 1)
end)

test("branching points to T.math.where", function()
  for _, f in ipairs {
    function(x) return x > 0 and x or 0 end,
    function(x) return x < x * x and x or 0 end,
    function(x) return x == x * x and x or 0 end,
    function(x) return M.gt(x, 0) and x or 0 end,
    function(x) return math.max(x, 0) end,
  } do
    test.raises(function() chain:map(f) end, "T.math.where")
  end
end)

test("other mistakes", function()
  local t, leaked = T.ones { 4 }, nil
  chain:map(function(x)
    leaked = x
    return x
  end)
  test.raises(function() chain:map(3) end, "f must be a function")
  test.raises(function() chain:map(function() end) end, "got nil")
  test.raises(function() chain:map(function(x) return x * t end) end, "pass tensors to :map")
  test.raises(function() chain:map(function(x) return x * leaked end) end, "a value of this map")
  test.raises(function() chain:map(function(x) return M.tan(x) end) end, "T.math")
  test.raises(function() chain:map(M.abs, t, t, t, t, t) end, "at most 4 tensors")
  test.raises(function() M.exp(1) end, "only inside a function given to :map")
  test.raises(function()
    chain:map(function(x)
      for _ = 1, 200 do x = x * x end
      return x
    end)
  end, "at most 128 operations")
  test.raises(function() T.apply(t, chain:map(M.max, T.ones { 3 })) end, "does not broadcast")
end)

local function everything(x, matrix, number, row, column)
  local smooth = M.erf(x) * number + M.tanh(row) / (1 + column ^ 2) - M.sigmoid(-x) * M.exp(M.min(x, 1))
  local size = M.abs(matrix) + 1
  return M.where(M.le(x, matrix), smooth, M.log(size) + M.sqrt(size) * M.rsqrt(size + 1) + M.max(size ^ 1.5, 2))
end

local function mixed(m, n)
  return chain:bias(T.randn { n }):map(everything, T.randn { m, n }, 0.5, T.randn({ n }, "f32"),
    T.randn({ m, 1 }, "f16")):keep():swiglu():map(function(x) return x * x end)
end

local NARROW_SPLIT = { tile_m = 128, tile_n = 80, cluster_m = 1, cluster_n = 1, split_k = 2, merge = "cluster" }

---Of the last kernel of op(...), on an H100.
local function source_of(op, ...)
  local source
  dispatch.under(function(call) source = nvrtc.source_of(call) end, op, ...)
  return source
end

test("a kernel with maps compiles", function()
  nvrtc.needed()
  local x, steps = T.empty { 8, 8 }, mixed(8, 8)
  local function compile(...) test.ok(#require("tilua.ops.kernel.compiler").cubin("map", source_of(...)) > 10000) end
  compile(T.apply, x, steps)
  compile(T.gemm, x, x, { epilogue = steps, backend = "portable" })
  compile(T.gemm, x, x, { epilogue = steps, config = { tile_m = 64, tile_n = 64, pingpong = true } })
  compile(T.gemm, x:to "f32", x:to "f32", { epilogue = steps, config = NARROW_SPLIT })
  local wide, codes = T.empty({ 128, 128 }, "f32"), T.empty({ 128, 128 }, "e4m3")
  local only_map = T.chain():map(M.abs)
  compile(T.gemm, wide:t(), wide:t(), { epilogue = only_map, precision = "tf32" })
  compile(T.gemm, codes, codes:t(), { epilogue = only_map })
end)

test("a map's kernel has the slow store only if something may take it", function()
  local x, abs = T.empty { 256, 64 }, chain:map(M.abs)
  local function has_slow_store(...) return not source_of(...):find "TL_ONLY_SENDS 1" end
  test.ok(not has_slow_store(T.gemm, x, x:t(), { epilogue = abs }))
  test.ok(has_slow_store(T.gemm, x, x:t(), { epilogue = abs:keep():relu() }))
  test.ok(has_slow_store(T.gemm, x, T.empty { 255, 64 }:t(), { epilogue = abs }))
  test.ok(has_slow_store(T.gemm, x, T.empty { 2, 64, 64 }, { epilogue = abs, m_offsets = { 0, 3, 256 } }))
  test.ok(has_slow_store(T.gemm_symmetric, x, x:t(), { epilogue = abs }))
  test.ok(has_slow_store(T.gemm, x, x:t(), { epilogue = abs, backend = "portable" }))
end)

local a, b = T.randn { 150, 72 }, T.randn({ 72, 200 }, { scale = 0.1 })

for _, backend in ipairs(products.backends()) do
  test("maps mix with other steps on " .. backend, function()
    local o = { epilogue = mixed(150, 200), backend = backend }
    o.config = backend == "hopper" and { tile_m = 128, tile_n = 192, pingpong = true } or nil
    test.checks(function() return T.gemm(a, b, o) end)
  end)
end

test("a map runs on a narrow tile of f32 that merges within the launch", function()
  products.needs_hopper()
  local x, y, o = a:to "f32", b:to "f32", { epilogue = mixed(150, 200), config = NARROW_SPLIT }
  test.checks(function() return T.gemm(x, y, o) end)
end)

-- A map's kernel holds one main loop, and one way of storing.
test("a map runs in each kind of loop, and before each kind of store", function()
  test.needs_gpu()
  local x, w = T.randn({ 256, 128 }, { scale = 0.1 }), T.randn { 256, 128 }:t()
  local half, wide, codes = x:to "f16", x:to "f32", x:to "e4m3"
  local soft = T.chain():map(function(v) return v / (1 + M.abs(v)) end)
  for _, product in ipairs {
    function() return T.gemm_symmetric(x, x:t(), { epilogue = soft }) end,
    function() return T.gemm(x, w, { epilogue = soft, out = T.empty { 256, 256 }:t() }) end,
    function() return T.gemm(x, w, { epilogue = soft, dtype = "f32" }) end,
    function() return T.gemm(x, w, { epilogue = soft, layout = T.layout.dense { seq = 256, block = 64 }:causal() }) end,
    function() return T.gemm(half, half:t(), { epilogue = soft:swiglu() }) end,
    function() return T.gemm(wide:t(), wide, { epilogue = soft, precision = "tf32" }) end,
    function() return T.gemm(codes, codes:t(), { epilogue = soft }) end,
  } do
    test.checks(product)
  end
end)

test("a map's kernel without the slow store reaches the edges under any config", function()
  products.needs_hopper()
  local x, w, abs = T.randn { 300, 512 }, T.randn({ 328, 512 }, { scale = 0.1 }):t(), chain:map(M.abs)
  for _, config in ipairs {
    { tile_m = 128, tile_n = 88, split_k = 1 }, { tile_m = 128, tile_n = 168, pingpong = true, swap_ab = true },
    { tile_m = 128, tile_n = 128, split_k = 2, merge = "grid" }, NARROW_SPLIT,
  } do
    test.checks(function() return T.gemm(x, w, { epilogue = abs, config = config }) end)
  end
end)

test("a map runs after a split, on a sparse result, and alone", function()
  local silu = chain:map(function(x) return x * M.sigmoid(x) end)
  local L = T.layout.from_strings({ "101", "011" }, { block = 16 })
  local x, y = a:slice { 0, 32 }, b:slice({}, { 0, 48 })
  test.checks(function() return T.gemm(a, b, { epilogue = silu, config = { tile_m = 128, split_k = 2 } }) end)
  test.checks(function() return T.gemm(x, y, { epilogue = silu, layout = L }) end)
  test.close(T.apply(a, silu), T.apply(a, chain:silu()))
end)

test("what a trace cannot record is refused, not dropped", function()
  local function refused(text, f) test.raises(function() chain:map(f) end, text) end
  refused("cannot branch", function(x) return x == 0 and 1 or x end)
  refused("cannot branch", function(x) return 0 ~= x and 1 / x or 0 end)
  refused("T.math.max: takes 2 arguments, got 3", function(x) return M.max(x, 0, 7) end)
  refused("T.math.gt: takes 2 arguments, got 3", function(x) return M.gt(x, 0, 7) end)
  refused("there is no %", function(x) return x % 2 end)
  refused('has no "abs"; use T.math', function(x) return x:abs() end)
  local function optional(x, v) return v == nil and 2LL * x or x * v end
  test.equal({ value(optional, 3), value(optional, 3, 5) }, { 6, 15 })
end)

test("a check lets a condition that f32 cannot decide go either way, even if one side is infinite", function()
  local masked = chain:add(2 ^ -30):map(function(x) return M.where(M.gt(x, 1), -math.huge, x) end)
  local call
  dispatch.under(function(seen) call = seen end, T.apply, T.tensor { 1, 2 }, masked)
  local judge = require "tilua.modes.check.judge"
  local expected = judge.expectations(call, "portable")[1]
  test.ok(judge.tensors(T.tensor { 1, -math.huge }, expected, { rounds = true }).ok, "f32 rounds 1 + 2^-30 to 1")
  test.ok(not judge.tensors(T.tensor { 1, 2 }, expected, { rounds = true }).ok, "2 is clearly above 1")
end)

test("a map must return one value", function()
  test.raises(function() T.chain():map(function(v) return v, v * 2 end) end, "returned 2 values")
end)

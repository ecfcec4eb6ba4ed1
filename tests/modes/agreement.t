-- The default agreement of variants: planted faults fail, and other precisions and orders of summation pass.
local T = require "tilua"
local contest = require "tests.support.contest"
local mock = require "tests.support.mock"
local products = require "tests.support.products"
local test = require "tilua.test"

local FULL = T.device() == "gpu" and not test.small
local SIZE, K = FULL and 1024 or 20, test.small and 512 or 4096

---The same work as a kernel of the user's, which has no float64 replay to excuse it.
local function opaquely(fn, dtype, ...)
  local inputs, shape = { ... }, fn(...).shape
  local kernel = mock.kernel(function(out, ...) out:copy(fn(...)) end)
  return function() return kernel(T.empty(shape, dtype), unpack(inputs)) end
end

local function in_f32(a, b) return T.gemm(a, b, { dtype = "f32" }) end

---Rounds to TF32's 11 bits, which are also those of f16.
local function tf32(t) return t:to "f16":to "f32" end

---Rounds each part of the sum to bf16, as some of cuBLASLt's algorithms do.
local function split_k(a, b, parts)
  local total, length = T.zeros({ a.shape[1], b.shape[2] }, "f32"), a.shape[2] / parts
  for start = 0, a.shape[2] - 1, length do
    total = total + T.gemm(a:slice({}, { start, start + length }), b:slice { start, start + length }):to "f32"
  end
  return total:to "bf16"
end

for _, draw in ipairs { "randn", "rand" } do
  local a, b = T[draw]({ SIZE, K }, { seed = 1 }), T[draw]({ K, SIZE }, { seed = 2 })
  local exact = in_f32(a, b)
  local size = exact:norm() / SIZE

  local function spoiled(rows, columns, factor, shift)
    local wrong = exact:clone()
    local part = wrong:slice(rows, columns)
    part:copy(part * factor + (shift or 0) * size)
    return wrong
  end

  for name, wrong in pairs {
    ["2% too large"] = exact * 1.02,
    ["1% too large"] = exact * 1.01,
    ["1% too small"] = exact * 0.99,
    ["a bias of 1%"] = exact + 0.01 * size,
    ["noise of 1%"] = exact + T.randn(exact.shape, { dtype = "f32", seed = 3, scale = 0.01 * size }),
    ["128 terms dropped"] = in_f32(a:slice({}, { 128, K }), b:slice { 128, K }),
    ["one row 2% off"] = spoiled({ 5, 6 }, {}, 1.02),
    ["one column 2% off"] = spoiled({}, { 7, 8 }, 0.98),
    ["one element off by a tenth"] =
      spoiled({ 9, 10 }, { 3, 4 }, 1, 0.1 * math.max(math.abs(exact:get(9, 3)) / size, 1)),
  } do
    test(("%s: %s fails"):format(draw, name), function()
      for _, dtypes in ipairs { { "bf16", "bf16" }, { "f32", "bf16" }, { "bf16", "f32" }, { "f32", "f32" } } do
        local o = { reference = function() return exact:to(dtypes[2]) end }
        for _, fn in ipairs { function() return wrong:to(dtypes[1]):clone() end,
          opaquely(function(t) return t end, dtypes[1], wrong) } do
          test.ok(tostring(T.check(fn, o)):find "^FAILED: the result against", table.concat(dtypes, " against "))
        end
      end
    end)
  end

  test(draw .. ": an experiment gives such a variant no time", function()
    local function base() return T.gemm(a, b) end
    contest.fails(base, function() return T.gemm(a, b, { epilogue = T.chain():mul(1.01) }) end, "against base")
    contest.fails(base, function() return T.gemm(a:slice({}, { 128, K }), b:slice { 128, K }) end, "against base")
  end)

  test(draw .. ": other precisions and orders of summation pass, each as the other's reference", function()
    local functions = {
      bf16 = function() return T.gemm(a, b) end,
      f32 = function() return in_f32(a, b) end,
      f16 = function() return T.gemm(a:to "f16", b:to "f16") end,
      split = function() return split_k(a, b, 16) end,
      split_kernel = opaquely(function(x, y) return split_k(x, y, 16) end, "bf16", a, b),
    }
    for name, fn in pairs(functions) do
      for _, other in ipairs { "bf16", "f32" } do
        test.checks(fn, { reference = functions[other] }, name .. " against " .. other)
        test.checks(functions[other], { reference = fn }, other .. " against " .. name)
      end
    end
  end)

  test(draw .. ": TF32 passes beside f32, and f32 is otherwise held to its own precision", function()
    local x, y = T[draw]({ SIZE, 256 }, "f32"), T[draw]({ 256, SIZE }, "f32")
    local function base() return T.gemm(x, y) end
    contest.all_pass {
      base = base,
      option = function() return T.gemm(x, y, { precision = "tf32" }) end,
      kernel = opaquely(function(p, q) return T.gemm(tf32(p), tf32(q)) end, "f32", x, y),
    }
    contest.fails(base, function() return base() * 1.0005 end, "against base")
  end)
end

for _, activation in ipairs { "relu", "gelu_tanh", "silu", "swiglu" } do
  test(activation .. ": a fused chain, two passes and cuBLASLt agree", function()
    local x, w = T.randn({ 4 * SIZE, 64 }, { seed = 4 }), T.randn({ 64, 4 * SIZE }, { seed = 5, scale = 0.25 })
    local bias = T.randn({ 4 * SIZE }, { seed = 6 })
    local chain = T.chain():bias(bias):act(activation)
    local function unfused(p, q) return T.apply(T.gemm(p, q) + bias, T.chain():act(activation)) end
    local variants = {
      base = function() return T.gemm(x, w, { epilogue = chain }) end,
      unfused = function() return unfused(x, w) end,
      two_passes = opaquely(function(p, q) return T.apply(T.gemm(p, q), chain) end, "bf16", x, w),
    }
    if products.has_cublas() then
      function variants.cublas() return T.with({ backend = "cublas" }, variants.base) end
    end
    for _, baseline in ipairs { "base", "unfused" } do
      for name, fn in pairs(variants) do test.checks(fn, { reference = variants[baseline] }, name) end
    end
  end)
end

test("an approximate tanh passes in f32", function()
  local x = T.randn({ SIZE, SIZE }, "f32")
  local function gelu(t)
    local tanh = T.apply((t + t * t * t * 0.044715) * math.sqrt(2 / math.pi), T.chain():map(T.math.tanh))
    return t * (1 + tf32(tanh)) / 2
  end
  test.checks(opaquely(gelu, "f32", x), { reference = function() return T.apply(x, T.chain():gelu_tanh()) end })
end)

test("roundings that a softmax magnifies pass, and a fault among them does not", function()
  local q, k = T.randn({ 64, 32 }, { seed = 7 }), T.randn({ 32, 64 }, { seed = 8 })
  local v = T.randn({ 64, 32 }, { seed = 9 })
  local function rounded() return T.gemm(T.softmax(T.gemm(q, k)), v) end
  local function fused(x, factor)
    return T.gemm(T.softmax(in_f32(x, k), { dtype = "bf16" }), v, { epilogue = T.chain():mul(factor or 1) })
  end
  test.equal(T.compare(rounded(), fused(q), { rtol = 0.02, atol = 0.02 }).ok, false)
  contest.all_pass { base = rounded, fused = function() return fused(q) end, kernel = opaquely(fused, "bf16", q) }
  test.checks(rounded, { reference = opaquely(fused, "bf16", q) })
  contest.fails(rounded, function() return fused(q, 1.01) end, "against base")
  contest.fails(rounded, opaquely(function(x) return fused(x, 1.01) end, "bf16", q), "against base")
end)

test("ops that are each right, and together lose the answer, fail", function()
  local x = T.randn { SIZE, SIZE }
  contest.fails(function() return x * 1 end, function() return x + 256 - 256 end, "against base")
end)

test("one value may round either way, and f16 may underflow", function()
  local x, scores = T.full({ SIZE, SIZE }, 1 + 2 ^ -8, "f32"), T.randn { 2, 2 ^ 17 }
  test.checks(function() return (x + 2 ^ -20):to "bf16" end, { reference = function() return x:to "bf16" end })
  test.checks(opaquely(function(t) return T.softmax(t, { dtype = "f16" }) end, "f16", scores:to "f32"),
    { reference = function() return T.softmax(scores:to "f32") end })
end)

test("a large result may have a rare outlier, but not a gross one, nor a patch of them", function()
  local ones = T.ones({ 512, 1024 }, "f32")
  local function passes(count, value)
    local spoiled = ones:clone()
    spoiled:slice({ 0, 1 }, { 0, count }):copy(mock.f32 { value })
    return T.check(function() return spoiled:to "bf16" end, { reference = function() return ones end }).ok
  end
  test.equal({ passes(1, 1.03), passes(1, 1.06), passes(8, 1.03) }, { true, false, false })
end)

test("nothing but NaN is no agreement, under any tolerance; some NaNs may match", function()
  local x = mock.f32 { 0, 1 }
  local function nan() return x * 0 / 0 end
  contest.fails(nan, nan, "nothing but NaN")
  contest.fails(nan, nan, "nothing but NaN", { baseline = "base", agree = { atol = 1 } })
  test.ok(tostring(T.check(nan, { reference = nan })):find "nothing but NaN")
  test.checks(function() return x / x end, { reference = function() return x / x end })
  test.close(nan(), nan())
end)

test("`agree` replaces the default, and T.compare keeps its own", function()
  local x = T.randn { SIZE, SIZE }
  contest.all_pass({ base = function() return x * 1 end, off = function() return x * 1.02 end },
    { baseline = "base", agree = { rtol = 0.03 } })
  test.close(x * 1.02, x)
end)

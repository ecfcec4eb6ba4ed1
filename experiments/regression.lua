-- A regression suite to copy: `tilua test experiments/regression.lua` prints TAP, and exits 1 if a test fails.
-- Speed is judged against a peer timed alongside, so the bars need no stored figures. To judge one build against
-- another, log an experiment with each and use `tilua compare`.
local T = require "tilua"
local test = require "tilua.test"

local m, n, k = 8192, 3072, 768
if T.flags.quick or T.device() == "cpu" then m, n, k = 32, 48, 16 end

local x, w = T.randn { m, k }, T.randn({ n, k }, { scale = k ^ -0.5 })
local chain = T.chain():bias(T.randn { n }):gelu_tanh()

local function fused() return T.gemm(x, w:t(), { epilogue = chain }) end
local function unfused() return T.apply(T.gemm(x, w:t(), { dtype = "f32" }), chain, { dtype = "bf16" }) end

test("a known product is exact", function()
  test.equal(T.gemm(T.tensor { { 1, 2 }, { 3, 4 } }, T.tensor { { 5 }, { 6 } }), { { 17 }, { 39 } })
end)

test("the layer agrees with float64", function() test.checks(fused) end)

test("fusing does not change the result", function() test.close(fused(), unfused()) end)

test("two runs give the same bits", function() test.equal(fused(), fused()) end)

test("operands that do not fit are refused", function()
  test.raises(function() return T.gemm(x, w) end, "gemm")
end)

test("fusing is faster than a second pass", function()
  test.needs_gpu()
  test.faster(fused, unfused)
end)

test("the layer has at least 90% of cuBLASLt's speed", function()
  if T.explain(fused)[1].backend ~= "hopper" then test.skip "the bar is set for the Hopper kernels" end
  test.faster(fused, function() return T.with({ backend = "cublas" }, fused) end, 0.9)
end)

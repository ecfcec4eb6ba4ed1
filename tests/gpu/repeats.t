-- A call that keeps coming is not planned again. It must give the bits that planning gives, on new tensors and factors.
local T = require "tilua"
local test = require "tilua.test"

local SIZE = T.device() == "gpu" and 256 or 16

local function matrix() return T.randn { SIZE, SIZE } end

---Under T.with, every call is planned.
local function repeats(name, prepare)
  test(name, function()
    for i = 1, 8 do
      local call = prepare(i)
      local got, want = { call() }, { T.with({ config = "heuristic" }, call) }
      for j = 1, #want do test.equal((got[j] - want[j]):abs():max(), 0) end
    end
  end)
end

repeats("a product with a chain", function(i)
  local a, b, bias = matrix(), matrix(), T.randn { SIZE }
  local chain = T.chain():mul(1 / (16 + i)):bias(bias):gelu_tanh():mul(-4 - i / 9):add(a)
  return function() return T.gemm(a, b, { epilogue = chain }) end
end)

repeats("a deep product of slices", function(i)
  local a = T.randn({ 16 + i, 64 * SIZE }):slice { i }
  return function() return T.gemm(a, a:t(), { dtype = "f32" }) end
end)

repeats("a product of FP8", function()
  local q, scale = T.quantize(matrix(), { per = "row" })
  return function() return T.gemm(q, q:t(), { a_scale = scale, b_scale = scale:t() }) end
end)

repeats("the gradient of attention", function()
  local q, k = matrix():reshape { 1, 2, SIZE, -1 }, matrix():reshape { 1, 2, SIZE, -1 }
  local out, lse = T.attention(q, k, q, { causal = true })
  return function() return T.attention_backward(k, q, k, q, out, lse, { causal = true }) end
end)

repeats("the gradient of a norm", function()
  local dy, x, weight = matrix(), matrix(), T.randn { SIZE }
  return function() return T.layernorm_backward(dy, x, { weight = weight, bias = weight }) end
end)

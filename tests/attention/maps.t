-- Score chains with maps and positions, and positions in other chains.
local T = require "tilua"
local test = require "tilua.test"
local nvrtc = require "tests.support.nvrtc"
local products = require "tests.support.products"

local M = T.math
local I, J = T.position(-2), T.position(-1)

local q, k, v = T.randn { 2, 4, 70, 32 }, T.randn { 2, 2, 150, 32 }, T.randn { 2, 2, 150, 32 }
local slopes = T.tensor({ 0.5, 0.25, 0.125, 0.0625 }, "f32"):reshape { 4, 1, 1 }

local function alibi(s, i, j, slope) return s + slope * (j - i) end

local function everything(x, bias, number)
  local smooth = M.erf(x) * number + M.tanh(x) / (1 + x ^ 2) - M.sigmoid(-x) * M.exp(M.min(x, 1)) + 2 ^ M.max(-1, -x)
  local size = M.abs(x) + 1
  return M.where(M.le(bias, 0), smooth, M.log(size) + M.sqrt(size) * M.rsqrt(size + 1) - bias)
end

local function within_ten(s, i, j) return M.where(M.le(M.abs(j - i), 10), s, -math.huge) end

local MIXED = T.chain():map(alibi, I, J, slopes):mul(0.5):map(everything, T.randn { 70, 150 }, 0.5):silu()

local function both_ways(o)
  local out, lse = T.attention(q, k, v, o)
  return out, lse, T.attention_backward(q, q, k, v, out, lse, o)
end

test("attention's kernels compile with maps", function()
  nvrtc.needed()
  local dispatch, compiled = require "tilua.ops.dispatch", 0
  local function compile(call)
    compiled = compiled + math.min(#require("tilua.ops.kernel.compiler").cubin("map", nvrtc.source_of(call)), 1)
  end
  for _, backend in ipairs { "hopper", "portable" } do
    dispatch.under(compile, both_ways, { score = MIXED, backend = backend, config = { split = 1, key_split = 1 } })
  end
  test.equal(compiled, 4)
end)

for _, backend in ipairs(products.backends()) do
  test("maps mix with other steps, forward and back, on " .. backend, function()
    test.checks(function() return both_ways { score = MIXED, causal = true, backend = backend } end)
  end)
end

test("a map that gives -inf is a mask of one's own", function()
  local masked = { score = T.chain():map(within_ten, I, J) }
  local out, lse = T.attention(q, k:slice({}, {}, { 0, 70 }), v:slice({}, {}, { 0, 70 }), { window = { 10, 10 } })
  local mapped_out, mapped_lse = T.attention(q, k:slice({}, {}, { 0, 70 }), v:slice({}, {}, { 0, 70 }), masked)
  test.close(mapped_out, out, { rtol = 0.01, atol = 0.01 })
  test.close(mapped_lse, lse, { atol = 1e-4 })
  test.checks(function() return T.attention(q, k, v, masked) end)
end)

test("a map's slope is its derivative, for every function", function()
  local x, y, z = T.randn({ 1, 1, 3, 4 }, "f64"), T.randn({ 1, 1, 6, 4 }, "f64"), T.randn({ 1, 1, 6, 4 }, "f64")
  local o = { score = T.chain():map(everything, T.randn { 3, 6 }, 0.5), backend = "reference" }
  local out, lse = T.attention(x, y, z, o)
  local dq, step = T.attention_backward(T.ones(out.shape, "f64"), x, y, z, out, lse, o), T.randn(x.shape, "f64") * 1e-6
  test.close((T.attention(x + step, y, z, o) - T.attention(x - step, y, z, o)):sum() / 2, (dq * step):sum(),
    { rtol = 1e-5 })
end)

test("positions count from each packed sequence's start", function()
  local x = T.zeros { 5, 1, 8 }
  local _, lse = T.attention(x, x, x, { q_offsets = { 0, 2, 5 }, window = { 0, 0 },
    score = T.chain():add(T.position(0), 100):add(I, 10):add(J) })
  test.close(lse, T.tensor({ { 0, 11, 100, 111, 122 } }, "f32"), { atol = 1e-4 })
end)

products.on_every_backend("a product's chain takes positions", function(gemm)
  local a, b = T.ones { 2, 3, 8 }, T.zeros { 8, 4 }
  local counted = gemm(a, b, { epilogue = T.chain():add(T.position(0), 100):add(I, 10):add(J) })
  test.equal({ counted:get(0, 0, 0), counted:get(1, 2, 3), counted:get(0, 1, 2) }, { 0, 123, 12 })
  test.equal(gemm(a, b + 1, { epilogue = T.chain():reglu():mul(J) }):slice({ 0, 1 }, { 0, 1 }), { { { 0, 64 } } })
end)

test("so does a map, which can make a triangle", function()
  local lower = T.chain():map(function(x, i, j) return M.where(M.le(j, i), x, 0) end, I, J)
  test.equal(T.apply(T.ones { 2, 3 }, lower), { { 1, 0, 0 }, { 1, 1, 0 } })
  test.equal(tostring(T.chain():mul(J):add(I, 2)), "chain: mul(position(-1)) -> add(position(-2), 2)")
end)

test("a position needs an axis that exists", function()
  test.raises(function() T.position "rows" end, "axis must be a number")
  test.raises(function() T.position(0.5) end, "whole number")
  test.raises(function() T.apply(T.ones { 2, 3 }, T.chain():mul(T.position(2))) end,
    "along axis 2, and its values have 2 axes")
  test.raises(function() T.attention(q, k, v, { score = T.chain():add(T.position(-5)) }) end, "along axis -5")
  test.raises(function() T.chain():add(1, I) end, "w must be a number or have one element")
end)

-- Sparse softmax and its gradient, held to dense softmax under the layout's mask.
local T = require "tilua"
local test = require "tilua.test"

local from_strings = T.layout.from_strings
local TIGHT = { rtol = 1e-4, atol = 1e-7 }

local function filled(L, value)
  return T.sparse(T.full({ 1, L.nnz, L.block, L.block }, value, "f32"), L)
end

local function random(batch, L) return T.sparse(T.randn({ batch, L.nnz, L.block, L.block }, "f32"), L) end

local uneven = from_strings { { "1101", "0000", "0111" }, { "0010", "1111", "1000" } }

test("rows are normalised over their stored blocks; empty rows, heads and layouts are zeros", function()
  local y = T.softmax(filled(from_strings { { "110", "000", "100" }, { "000", "000", "000" } }, 3))
  local want = T.zeros({ 1, 2, 48, 48 }, "f32")
  want:slice({}, { 0, 1 }, { 0, 16 }, { 0, 32 }):copy(T.tensor(1 / 32))
  want:slice({}, { 0, 1 }, { 32 }, { 0, 16 }):copy(T.tensor(1 / 16))
  test.equal(y:to_dense(), want)
  local empty = filled(from_strings { "00" }, 1)
  test.equal(T.softmax(empty):to_dense(), T.zeros { 1, 1, 16, 32 })
  test.equal(T.softmax_backward(empty, empty):to_dense(), T.zeros { 1, 1, 16, 32 })
end)

test("a row with nothing left is zeros", function()
  test.equal(T.softmax(filled(uneven, -math.huge)), filled(uneven, 0))
  local above = from_strings { "01", "00" }
  test.equal(T.softmax(filled(above, 1), { causal = true }), filled(above, 0))
end)

test("it equals dense softmax with the absent blocks masked, under every option and transposed", function()
  for _, s in ipairs { random(2, uneven), random(2, uneven:t()):t() } do
    local present = filled(uneven, 1):to_dense()
    local absent = (present - 1) / present
    local o = { scale = 0.5, key_mask = T.randint({ 2, 64 }, 0, 4), key_mask_mode = "keep", mask = T.randn { 48, 64 } }
    local bias = T.randn({ 2, 1, 48, 64 }, "f32")
    for _, causal in ipairs { false, true } do
      o.causal, o.bias = causal, bias
      local got = T.softmax(s, o)
      o.bias = bias + absent
      test.equal({ got.layout, got.transposed }, { uneven, false })
      test.close(got:to_dense(), T.softmax(s:to_dense(), o), TIGHT)
    end
  end
end)

test("the gradient equals the dense one, with either operand transposed", function()
  local plain, turned = random(2, uneven), random(2, uneven:t()):t()
  for _, pair in ipairs { { plain, T.softmax(plain) }, { turned, T.softmax(plain) }, { plain, turned } } do
    local dy, y = pair[1], pair[2]
    local want = T.softmax_backward(dy:to_dense(), y:to_dense(), { scale = 3 })
    test.close(T.softmax_backward(dy, y, { scale = 3 }):to_dense(), want, { rtol = 1e-4, atol = 1e-4 })
  end
end)

test("out may be x itself, or a transposed view", function()
  local s = random(1, uneven)
  local want = T.softmax(s)
  test.close(T.softmax(s, { out = random(1, uneven:t()):t() }), want, TIGHT)
  test.equal(T.softmax(s, { out = s }), want)
end)

test("operands that do not fit are refused", function()
  local s, square = random(1, uneven), random(1, from_strings { "11", "11" })
  local described = "sparse (1, 2, 48, 64) with 12 blocks of 16"
  test.raises(function() T.softmax_backward(s, s:to_dense()) end, "y is dense (1, 2, 48, 64) and the first operand is "
    .. described)
  test.raises(function() T.softmax_backward(random(1, uneven:causal()), s) end, "y is " .. described)
  test.raises(function() T.softmax_backward(random(2, uneven), s) end, "must have one shape and layout")
  test.raises(function() T.softmax(s, { out = s.values }) end, "out is dense (1, 12, 16, 16)")
  test.raises(function() T.softmax(square, { out = square:t() }) end, "out overlaps an input")
  test.raises(function() T.softmax(s, { mask = T.zeros { 48, 48 } }) end, "does not broadcast to x's (1, 2, 48, 64)")
  test.raises(function() T.softmax(s, { bias = s }) end, "bias must be a tensor, got a sparse tensor")
end)

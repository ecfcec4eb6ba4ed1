-- Sparse tensors: the stored order, conversions, transposed views, and what is refused.
local T = require "tilua"
local test = require "tilua.test"

local from_strings = T.layout.from_strings

local function block_of(dense, b, h, r, c, block)
  local cut = dense:slice({ b, b + 1 }, { h, h + 1 }, { r * block, (r + 1) * block }, { c * block, (c + 1) * block })
  return cut:reshape { block, block }
end

-- The dense tensor with the blocks that L lacks zeroed, made with dense ops alone.
local function masked(dense, L)
  local want = T.zeros(dense.shape, dense.dtype)
  for b = 0, dense.shape[1] - 1 do
    L:each(function(h, r, c) block_of(want, b, h, r, c, L.block):copy(block_of(dense, b, h, r, c, L.block)) end)
  end
  return want
end

test("blocks are stored by head, block row and block column", function()
  local L, dense = from_strings { { "011", "100" }, { "000", "101" } }, T.randn { 2, 2, 32, 48 }
  local s = T.to_sparse(dense, L)
  test.equal({ s.values.shape, s.shape, s.dtype, s.device }, { { 2, 5, 16, 16 }, { 2, 2, 32, 48 }, "bf16", T.device() })
  for i, at in ipairs { { 0, 0, 1 }, { 0, 0, 2 }, { 0, 1, 0 }, { 1, 1, 0 }, { 1, 1, 2 } } do
    test.equal(s.values:slice({ 1, 2 }, { i - 1, i }):reshape { 16, 16 }, block_of(dense, 1, at[1], at[2], at[3], 16))
  end
end)

test("a round trip keeps the layout's blocks and zeroes the rest, for every block, dtype and stride", function()
  for i, dtype in ipairs { "bf16", "f16", "f32", "f64", "i32", "i64" } do
    local block = 2 ^ (4 + i % 4)
    local L = T.layout.random { rows = 2 * block, cols = 3 * block, block = block, heads = 2, density = 0.5, seed = i }
    local wide = T.randint({ 2, 2, 3 * block, 3 * block + 16 }, -99, 99, { seed = i }):to(dtype)
    for _, dense in ipairs {
      wide:slice({}, {}, { 0, 2 * block }, { 16 }), wide:slice({}, {}, { block }, { 1, 3 * block + 1 }),
      wide:slice({}, {}, {}, { 0, 2 * block }):t(),
    } do
      local s, want = T.to_sparse(dense, L), masked(dense, L)
      test.equal(s:to_dense(), want, dtype)
      test.equal(s:t():to_dense(), want:t(), dtype)
    end
  end
end)

test("T.sparse wraps values of any strides, with or without a batch, and copies nothing", function()
  local values = T.randn({ 1, 16, 16 }):t()
  local s = T.sparse(values, from_strings { "01" })
  values:set(7, 0, 2, 3)
  test.equal(s:to_dense():slice({}, {}, {}, { 16 }), values:reshape { 1, 1, 16, 16 })
  test.equal(s:to_dense():get(0, 0, 2, 19), 7)
end)

test("t() is a view", function()
  local L = from_strings { "110", "011" }
  local s = T.to_sparse(T.zeros { 32, 48 }, L)
  local view = s:t()
  test.equal({ view.layout, view.stored_layout, view.transposed, view.shape }, { L:t(), L, true, { 1, 1, 48, 32 } })
  test.equal({ view:t().layout, view:t().transposed }, { L, false })
  s.values:set(5, 0, 3, 1, 2)
  s:free()
  test.equal(view:to_dense():get(0, 0, 34, 17), 5)
end)

test("one head is repeated, in the dense operand or in the layout", function()
  local two, x = from_strings { { "10" }, { "01" } }, T.randn { 2, 16, 32 }
  test.equal(T.to_sparse(T.ones { 16, 32 }, two):to_dense(), masked(T.ones { 1, 2, 16, 32 }, two))
  test.equal(T.to_sparse(x, from_strings { "10" }), T.to_sparse(x, from_strings { { "10" }, { "10" } }))
end)

test("an empty layout and an empty batch are legal", function()
  test.equal(T.to_sparse(T.ones { 16, 32 }, from_strings { "00" }):to_dense(), T.zeros { 1, 1, 16, 32 })
  test.equal(T.to_sparse(T.ones { 0, 1, 16, 32 }, from_strings { "01" }):to_dense().shape, { 0, 1, 16, 32 })
end)

test("to, clone and printing", function()
  local s = T.to_sparse(T.randn { 32, 16 }, from_strings { "1", "0" }):t()
  test.equal(s:to("f32"):to_dense(), s:to_dense():to "f32")
  local copy, before = s:clone(), s:to_dense()
  s.values:set(100, 0, 0, 0, 1)
  test.equal(copy:to_dense(), before)
  test.equal(tostring(s:to "cpu"), "sparse tensor (1, 1, 16, 32) bf16 cpu, a transposed view\n" .. tostring(s.layout))
end)

test("test.equal sees what a sparse tensor stands for, however it is stored", function()
  local L, x = from_strings { "11", "11" }, T.randn { 32, 32 }
  local s = T.to_sparse(x, L)
  test.equal(s:t(), T.to_sparse(x:t(), L))
  test.equal(s, x:reshape { 1, 1, 32, 32 })
  test.raises(function() test.equal(s:t(), s) end, "element (0, 0, 0, 1)")
  test.raises(function() test.equal(s, T.sparse(s.values * 2, L)) end, "element (0, 0, 0, 0)")
  test.raises(function() test.equal(s, T.to_sparse(x, L:causal())) end, "layout")
end)

test("T.compare and T.check take sparse results", function()
  local L, x = from_strings { "11", "11" }, T.randn { 1, 1, 32, 32 }
  local s = T.to_sparse(x, L)
  test.close(s:t(), T.to_sparse(x:t(), L))
  test.close(s, x)
  test.equal(T.compare(s:t(), s).ok, false)
  test.equal(T.compare(T.to_sparse(x, L:causal()), s).ok, false)
  local function lower() return T.to_sparse(x, L:causal()) end
  test.checks(lower, { reference = function() return lower():t():to_dense():t() end })
  test.checks(function() return lower():t():to_dense() end)
  test.equal(T.check(lower, { reference = function() return T.to_sparse(-x, L:causal()) end }).ok, false)
end)

test("from_tensor keeps the blocks that hold anything but zeros", function()
  local x = T.zeros { 2, 2, 64, 96 }
  x:set(-1, 0, 0, 31, 32)
  x:set(0 / 0, 1, 0, 32, 95)
  x:set(1e-30, 1, 1, 0, 0)
  local want = from_strings({ { "010", "001" }, { "100", "000" } }, { block = 32 })
  test.equal(T.layout.from_tensor(x, { block = 32 }), want)
  test.equal(T.layout.from_tensor(x:t(), { block = 32 }), want:t())
  test.equal(T.layout.from_tensor(T.ones { 16, 32 }), from_strings { "11" })
  test.equal(T.layout.from_tensor(T.ones { 0, 1, 16, 32 }), from_strings { "00" })
end)

test("what does not fit is refused, naming both sizes", function()
  local L = T.layout.dense { seq = 64, heads = 2 }
  local needs = "; a layout of 2 heads of 4 x 4 blocks of 16 needs (batch, 2, 64, 64)"
  for _, dims in ipairs { { 32, 64 }, { 80, 64 }, { 1, 64 }, { 64 }, { 3, 64, 64 }, { 1, 1, 2, 64, 64 } } do
    local x = T.zeros(dims)
    test.raises(function() T.to_sparse(x, L) end, tostring(x.shape) .. needs)
  end
  test.raises(function() T.sparse(T.zeros { 1, 16, 16, 16 }, L) end, "(1, 16, 16, 16); a layout that keeps 32 blocks")
  test.raises(function() T.sparse(L, T.zeros { 32, 16, 16 }) end, "values must be a tensor, got a layout")
  test.raises(function() T.to_sparse(T.zeros { 64, 64 }) end, "the layout must be a layout, got nil")
  test.raises(function() T.layout.from_tensor(T.zeros { 40, 16 }) end, "rows is 40, which is not a multiple of block")
  test.raises(function() T.layout.from_tensor(T.zeros { 16 }) end, "needs rows and columns")
  local s = T.to_sparse(T.zeros { 64, 64 }, L)
  test.raises(function() return s.shape[0] end, "count from 1")
  test.raises(function() s.dtype = "f32" end, "cannot be assigned")
  s:free()
  s:free()
  test.raises(function() s:to_dense() end, "has been freed")
end)

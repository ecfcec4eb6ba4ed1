-- Sparse products and their gradients, against known answers and against dense products.
local T = require "tilua"
local test = require "tilua.test"
local products = require "tests.support.products"

local each, all_equal, integers = products.on_every_backend, products.all_equal, products.integers

local function ones_in(L) return T.sparse(T.ones { 1, L.nnz, L.block, L.block }, L) end

each("empty block rows, columns and layouts", function(gemm)
  local s = ones_in(T.layout.from_strings({ "110", "000", "100" }, { block = 16 }))
  local rows, columns = gemm(s, T.ones { 48, 16 }), gemm(T.ones { 16, 48 }, s)
  for band, sums in ipairs { { 32, 32 }, { 0, 16 }, { 16, 0 } } do
    all_equal(rows:slice { 16 * band - 16, 16 * band }, sums[1])
    all_equal(columns:slice({}, { 16 * band - 16, 16 * band }), sums[2])
  end
  local empty = T.layout.from_strings({ "00", "00" }, { block = 16 })
  all_equal(gemm(ones_in(empty), T.ones { 32, 8 }), 0)
  all_equal(gemm(T.ones { 8, 32 }, ones_in(empty), { epilogue = T.chain():add(2) }), 2)
  test.equal(gemm(T.ones { 32, 8 }, T.ones { 8, 32 }, { layout = empty }).values.shape, { 1, 0, 16, 16 })
end)

each("SDD reads nothing past K", function(gemm)
  for _, k in ipairs { 16, 48 } do
    local x = T.full({ 32, 64 }, 0 / 0):slice({}, { 0, k }):copy(T.ones { 1 })
    all_equal(gemm(x, x:t(), { layout = T.layout.from_strings({ "10", "11" }, { block = 16 }) }), k)
  end
end)

each("a dense result has the rank that batch and heads need", function(gemm)
  local one, two = T.layout.dense { seq = 16 }, T.layout.dense { seq = 16, heads = 2 }
  test.equal(gemm(ones_in(one), T.ones { 16, 4 }).shape, { 16, 4 })
  test.equal(gemm(ones_in(two), T.ones { 16, 4 }).shape, { 2, 16, 4 })
  test.equal(gemm(T.ones { 1, 1, 4, 16 }, ones_in(one)).shape, { 1, 1, 4, 16 })
  test.equal(gemm(T.sparse(T.ones { 3, 1, 16, 16 }, one), T.ones { 16, 4 }).shape, { 3, 1, 16, 4 })
  test.equal(gemm(T.ones { 5, 16, 4 }, T.ones { 4, 16 }, { layout = one }).shape, { 1, 5, 16, 16 })
end)

each("a long block row is split, and summed the same way each time", function(gemm)
  local L = T.layout.from_function { rows = 256, cols = T.device() == "gpu" and 8192 or 512, block = 64,
    keep = function(_, r, c) return r == 0 or r == c end }
  local s, x = T.sparse(T.randn { 1, L.nnz, 64, 64 }, L), T.randn { L.block_cols * 64, 8 }
  test.checks(function() return gemm(s, x, { epilogue = T.chain():relu() }) end)
  test.equal(gemm(s, x), gemm(s, x))
end)

---An operand of these sizes, stored as it is or as a transposed view.
local function dense(turned, heads, rows, cols, seed)
  return turned and integers({ 2, heads, cols, rows }, seed):t() or integers({ 2, heads, rows, cols }, seed)
end

local function sparse(turned, L, seed)
  local s = T.sparse(integers({ 2, L.nnz, L.block, L.block }, seed), turned and L:t() or L)
  return turned and s:t() or s
end

local function densified(x) return x.values and x:to_dense() or x end

---Compares a sparse or dense result with the dense one, on the blocks that it stores.
local function same(got, want, label)
  test.equal(densified(got), got.values and T.to_sparse(want, got.layout):to_dense() or want, label)
end

local function check_mode(gemm, backend, mode, L, turn_a, turn_b)
  local rows, cols, label = L.block_rows * L.block, L.block_cols * L.block, ("%s %s %s"):format(mode, turn_a, turn_b)
  local a = mode == "dsd" and sparse(turn_a, L, 1) or mode == "sdd" and dense(turn_a, 2, rows, 8, 1)
    or dense(turn_a, 2, 8, rows, 1)
  local b = mode == "dds" and sparse(turn_b, L, 2) or mode == "sdd" and dense(turn_b, 2, 8, cols, 2)
    or dense(turn_b, 2, cols, 8, 2)
  local c = gemm(a, b, { layout = mode == "sdd" and L or nil })
  same(c, gemm(densified(a), densified(b)), label)
  local grad = mode == "sdd" and sparse(turn_a, c.layout, 3) or integers(c.shape, 3)
  local o = { dtype = "f32", backend = backend }
  local da, db = T.gemm_backward(grad, a, b, o)
  local dense_da, dense_db = T.gemm_backward(densified(grad), densified(a), densified(b), o)
  test.equal({ da.transposed, db.transposed, da.shape, db.shape }, { a.transposed, b.transposed, a.shape, b.shape })
  same(da, dense_da, label .. ", da")
  same(db, dense_db, label .. ", db")
end

each("every mode and its gradients, under every transposition, equal the dense ones", function(gemm, backend)
  local by_head = T.layout.from_strings({ { "101", "011" }, { "000", "110" } }, { block = 16 })
  for _, L in ipairs { by_head, T.layout.from_strings({ "110", "011" }, { block = 32 }) } do
    for _, mode in ipairs { "sdd", "dsd", "dds" } do
      for turns = 0, 3 do check_mode(gemm, backend, mode, L, turns % 2 == 1, turns >= 2) end
    end
  end
end)

each("a nearly full layout of small blocks gives the same, expanded or not", function(gemm)
  local L = T.layout.random { rows = 128, cols = 64, block = 16, density = 0.9, seed = 1 }
  local s = T.sparse(integers({ 1, L.nnz, 16, 16 }, 1), L)
  for _, pair in ipairs { { s, integers({ 1, 1, 64, 1000 }, 2) }, { integers({ 1, 1, 1000, 64 }, 2), s:t() } } do
    test.equal(gemm(pair[1], pair[2]), gemm(densified(pair[1]), densified(pair[2])))
  end
end)

-- In clusters of two, many a block has no columns at all.
test("a sparse result's tiles may reach far past the ends of their bands", function()
  products.needs_hopper()
  local rows = test.small and 1280 or 19200
  for i, block in ipairs { 16, 32, 64, 128 } do
    local L = T.layout.from_function { rows = rows, cols = 768, block = block,
      keep = function(_, r, c) return c * block < r * block % 896 - 100 end }
    for turn = 0, 3 do
      local a, b = T.randn { rows, 328 }, turn % 2 == 0 and T.randn { 768, 328 }:t() or T.randn { 328, 768 }
      local pingpong = (i + turn) % 2 == 0
      local config = { pingpong = pingpong, tile_n = pingpong and 192 or 256, cluster_n = turn < 2 and 2 or 1 }
      test.checks(function() return T.gemm(a, b, { layout = L, config = config }) end)
    end
  end
end)

test("only stored blocks count as work", function()
  local s = ones_in(T.layout.from_strings({ "100", "011" }, { block = 16 }))
  test.equal(T.explain(function() return T.gemm(s, T.ones { 48, 5 }) end)[2].flops, 2 * 3 * 16 * 16 * 5)
end)

test("mistakes", function()
  local L = T.layout.dense { seq = 64 }
  local s, x = ones_in(L), T.ones { 64, 64 }
  for _, rows in ipairs { 32, 80 } do
    test.raises(function() T.gemm(s, T.ones { rows, 8 }) end, ("a has 64 columns, but b has %d rows"):format(rows))
    test.raises(function() T.gemm(T.ones { rows, 8 }, T.ones { 8, 64 }, { layout = L }) end,
      ("the product is %d x 64, but the layout's 4 x 4 blocks of 16 cover 64 x 64"):format(rows))
  end
  test.raises(function() T.gemm(s, s) end, "only one of a, b and the result can be sparse")
  test.raises(function() T.gemm(s, x, { gather = { 0 } }) end, "takes no gather")
  test.raises(function() T.gemm(x, x, { layout = L, epilogue = T.chain():glu() }) end, "changes the width")
  test.raises(function() T.gemm(x, x, { layout = L, out = T.ones { 1, 1, 64, 64 } }) end, "must be a sparse tensor")
  test.raises(function() T.gemm(x, x, { epilogue = T.chain():add(s) }) end, "is sparse, so the result must be")
  test.raises(function() T.gemm(T.ones { 3, 64, 64 }, x, { layout = T.layout.dense { seq = 64, heads = 2 } }) end,
    "3 heads, and the layout has 2")
  test.raises(function() T.gemm(x, x, { layout = "dense" }) end, "must be a layout")
end)

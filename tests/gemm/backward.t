-- T.gemm_backward. A product is linear in a, so <grad, gemm(x, b)> = <da, x> for any x; and likewise in b.
local T = require "tilua"
local test = require "tilua.test"
local products = require "tests.support.products"

local integers = products.integers

local function dot(x, y) return (x:to "f64" * y:to "f64"):sum() end

local function holds(gemm, backend, a_dims, b_dims, offsets)
  local function with(more)
    for name, value in pairs(offsets or {}) do more[name] = value end
    return more
  end
  local a, b = integers(a_dims, 1), integers(b_dims, 2)
  local grad = integers(gemm(a, b, with {}).shape, 3)
  local da, db = T.gemm_backward(grad, a, b, with { dtype = "f32", backend = backend })
  test.equal({ da.shape, db.shape }, { a.shape, b.shape })
  for seed = 4, 6 do
    local x, y = integers(a_dims, seed), integers(b_dims, seed + 10)
    test.equal(dot(da, x), dot(grad, gemm(x, b, with {})), "da")
    test.equal(dot(db, y), dot(grad, gemm(a, y, with {})), "db")
  end
end

products.on_every_backend("plain, batched and broadcast", function(gemm, backend)
  holds(gemm, backend, { 5, 7 }, { 7, 3 })
  holds(gemm, backend, { 2, 5, 7 }, { 2, 7, 3 })
  holds(gemm, backend, { 2, 3, 5, 7 }, { 7, 3 })
  holds(gemm, backend, { 5, 7 }, { 4, 7, 3 })
  holds(gemm, backend, { 2, 1, 5, 7 }, { 3, 7, 4 })
  holds(gemm, backend, { 1, 5, 7 }, { 7, 3 })
end)

products.on_every_backend("groups of both kinds", function(gemm, backend)
  holds(gemm, backend, { 9, 7 }, { 3, 7, 4 }, { m_offsets = { 0, 2, 2, 9 } })
  holds(gemm, backend, { 5, 9 }, { 9, 4 }, { k_offsets = { 0, 2, 2, 9 } })
end)

test("gradients have their operands' dtype, and are checked like any op", function()
  local a, b, grad = T.randn { 2, 5, 7 }, T.randn { 1, 7, 3 }, T.randn { 2, 5, 3 }
  local da, db = T.gemm_backward(grad, a, b)
  test.equal({ da.dtype, db.dtype }, { "bf16", "bf16" })
  test.checks(function() return T.gemm_backward(grad, a, b) end)
end)

test("mistakes", function()
  local a, b = T.ones { 5, 7 }, T.ones { 7, 3 }
  test.raises(function() T.gemm_backward(T.ones { 5, 4 }, a, b) end, "grad is (5, 4), which is not the shape")
  test.raises(function() T.gemm_backward(T.ones { 2, 5, 3 }, a, b) end, "grad is (2, 5, 3)")
  test.raises(function() T.gemm_backward(nil, a, b) end, "grad must be a tensor, got nil")
  test.raises(function() T.gemm_backward(T.ones({ 5, 3 }, "f16"), a, b) end, "one dtype")
  test.raises(function() T.gemm_backward(T.ones { 5, 3 }, a, b, { layout = 1 }) end, 'unknown option "layout"')
end)

test("mistakes in options are told in the caller's terms", function()
  local a, b, grad = T.ones { 4, 8 }, T.ones { 8, 6 }, T.ones { 2, 4, 6 }
  local function refused(text, o)
    test.raises(function() T.gemm_backward(grad, a, b, o) end, "gemm_backward: " .. text)
  end
  refused('dtype is "i32"', { k_offsets = { 0, 3, 8 }, dtype = "i32" })
  refused("position 2 of k_offsets is 7", { k_offsets = { 0, 3, 7 } })
  refused("grad is (2, 4, 6), which is not the shape", { k_offsets = { 0, 3, 5, 8 } })
  refused("a is (4, 8) and b is (8, 6); with m_offsets", { m_offsets = { 0, 4 } })
  refused("k_offsets must be a list or a tensor", { k_offsets = false })
end)

local L = T.layout.from_strings({ "10", "11" }, { block = 16 })

test("a sparse operand with no batches keeps its heads", function()
  local s = T.sparse(T.ones { 0, L.nnz, 16, 16 }, L)
  test.equal(T.gemm_backward(T.ones { 0, 3, 32, 8 }, s, T.ones { 3, 32, 8 }).shape, s.shape)
end)

test("freeing the operands and the gradients releases their memory at once", function()
  local function dense() return T.ones { 32, 32 } end
  local function blocks() return T.sparse(T.ones { 1, L.nnz, 16, 16 }, L) end
  for _, case in ipairs { { dense(), dense(), dense() }, { blocks(), dense(), dense() }, { dense(), blocks(), dense() },
    { T.ones { 1, 32, 32 }, dense(), dense(), { k_offsets = { 0, 32 } } } } do
    for _, x in ipairs { case[1], case[2], case[3], T.gemm_backward(unpack(case)) } do
      local memory = (x.values or x).storage
      x:free()
      test.equal(memory.users, 0)
    end
  end
end)

-- Products whose offsets, gather or order never leave the device, and the gradient of a gather.
local T = require "tilua"
local test = require "tilua.test"
local products = require "tests.support.products"

---A tensor of these positions that the host will not read, since T.topk has made its memory.
local function unseen(list)
  local _, places = T.topk(T.zeros { 1, math.max(#list, 1) }, math.max(#list, 1))
  return places:reshape { -1 }:slice { 0, #list }:copy(T.tensor(list, "i32"))
end

products.on_every_backend("they give what lists give", function(gemm)
  local x, w = products.integers({ 50, 72 }, 1), products.integers({ 4, 72, 40 }, 2)
  local offsets, gather = T.route(T.randint({ 50, 3 }, 0, 3), 4)
  local o = { m_offsets = offsets, gather = gather, batch_order = unseen { 3, 0, 2, 1 } }
  local y = gemm(x, w, o)
  test.equal(y, gemm(x, w, { m_offsets = offsets:table(), gather = gather:table() }))
  y = y:to "bf16"
  test.equal(gemm(x:t(), y, { k_offsets = offsets, gather = gather }),
    gemm(x:t(), y, { k_offsets = offsets:table(), gather = gather:table() }))
  test.checks(function() return gemm(x, w, o) end)
end)

products.on_every_backend("a bad one is an error at the next wait, and no more", function(gemm)
  local x, w = T.ones { 6, 8 }, T.ones { 2, 8, 8 }
  for _, case in ipairs {
    { m_offsets = { 1, 3, 6 } }, { m_offsets = { 0, 3, 5 } }, { m_offsets = { 0, 1e6, 6 } },
      { m_offsets = { 0, -4, 6 } },
    { gather = { 0, 6 } }, { gather = { -1e6 } }, { batch_order = { 1, 1 } }, { batch_order = { 0, 2 } },
  } do
    local name, list = next(case)
    test.raises(function() return gemm(x, w, { [name] = unseen(list) }):sum() end, "gemm: " .. name)
    products.all_equal(gemm(x, w), 8)
  end
  test.raises(function() gemm(x, w, { batch_order = unseen { 0 } }) end, "cannot do for 2 batches")
end)

test("a timed function may route and multiply", function()
  local x, w, scores = T.randn { 8, 16 }, T.randn { 4, 16, 8 }, T.randn { 8, 4 }
  local timing = T.bench(function()
    local offsets, gather = T.route(select(2, T.topk(scores, 2)), 4)
    return T.gemm(x, w, { m_offsets = offsets, gather = gather })
  end, { samples = 1 })
  test.ok(timing.flops >= 2 * 16 * 16 * 8)
end)

test("the gradient of a gather adds up a row's copies, and gives a row with none zeros", function()
  local a, b, grad = T.tensor { { 1, 2 }, { 3, 4 }, { 5, 6 } }, T.tensor { { 1 }, { 10 } },
    T.tensor { { 1 }, { 2 }, { 4 } }
  for _, gather in ipairs { { 2, 0, 2 }, unseen { 2, 0, 2 } } do
    local da, db = T.gemm_backward(grad, a, b, { gather = gather })
    test.equal({ da:table(), db:table(), da.dtype }, { { { 2, 20 }, { 0, 0 }, { 5, 50 } }, { { 27 }, { 34 } }, "bf16" })
  end
  test.raises(function() T.gemm_backward(grad, a, b, { gather = { 0, 1, 3 } }) end,
    "gemm_backward: position 2 of gather")
  test.raises(function() T.gemm_backward(grad, a, b, { gather = { 0 } }) end, "not the shape of the product")
end)

-- The product is linear in each operand, so <grad, a b> = <da, a> = <db, b>, and the same for any other a or b.
test("with groups and batches, the gradients are the product's adjoints", function()
  local gather, offsets = { 4, 0, 0, 2, 4, 1, 3 }, { 0, 3, 3, 7 }
  for _, case in ipairs {
    { { 5, 6 }, { 3, 6, 4 }, { m_offsets = offsets } }, { { 6, 5 }, { 7, 4 }, { k_offsets = offsets } },
    { { 2, 3, 5, 6 }, { 6, 4 }, {} }, { { 5, 6 }, { 2, 6, 4 }, {} },
  } do
    local a, b, o = products.integers(case[1], 1), products.integers(case[2], 2), case[3]
    o.gather, o.dtype = gather, "f32"
    local grad = products.integers(T.gemm(a, b, o).shape, 3)
    local da, db = T.gemm_backward(grad, a, b, o)
    local other_a, other_b = products.integers(case[1], 4), products.integers(case[2], 5)
    test.equal((da * other_a:to "f32"):sum(), (T.gemm(other_a, b, o) * grad:to "f32"):sum())
    test.equal((db * other_b:to "f32"):sum(), (T.gemm(a, other_b, o) * grad:to "f32"):sum())
  end
end)

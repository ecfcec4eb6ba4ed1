-- What attention refuses, and bad positions that only the device sees.
local T = require "tilua"
local test = require "tilua.test"
local attentions = require "tests.support.attentions"

local q, k = T.zeros { 2, 4, 32, 8 }, T.zeros { 2, 2, 48, 8 }
local packed, pool = T.zeros { 10, 2, 8 }, T.zeros { 3, 2, 16, 8 }

local function i32(list) return T.tensor(list, "i32") end

local function refuses(text, o, ...)
  local x, y, z = ...
  test.raises(function() T.attention(x or q, y or k, z or y or k, o) end, text)
end

test("operands that do not fit each other", function()
  refuses("q's 3 heads must be a multiple of k's 2", nil, T.zeros { 2, 3, 32, 8 })
  refuses("one batch size", nil, T.zeros { 1, 4, 32, 8 })
  refuses("q and k must have one size on their last axis", nil, T.zeros { 2, 4, 32, 16 })
  refuses("k and v may differ only in their last axis", nil, q, k, T.zeros { 2, 2, 47, 8 })
  refuses("can be at most 256", nil, q, k, T.zeros { 2, 2, 48, 257 })
  refuses("each must be (batch, heads, rows, size)", nil, packed, packed)
  refuses("each must be (rows, heads, size)", { q_offsets = { 0, 2 } })
  refuses("k is f16 and q is bf16", nil, q, k:to "f16")
  refuses("must have a float dtype", nil, q:to "i32")
  refuses("out has the shape (2, 2, 48, 8); it must be (2, 4, 32, 8)", { out = k })
  refuses("out overlaps an input", { out = q })
end)

test("options of the wrong kind", function()
  refuses('did you mean "causal"', { casual = true })
  refuses('"bottom_right"', { causal = "bottom" })
  refuses("a list of two numbers", { window = 128 })
  refuses("math.huge leaves a side open", { window = { -1, 0 } })
  refuses("whole numbers", { window = { 0.5, 0 } })
  refuses("within f32's range", { scale = 0 / 0 })
  refuses("it must be (4), one for each of q's heads", { sinks = T.zeros { 2 } })
  refuses("has the step swiglu", { score = T.chain():swiglu() })
  refuses("has the step keep", { score = T.chain():keep() })
  refuses("does not broadcast to (2, 4, 32, 48)", { score = T.chain():add(T.zeros { 32, 32 }) })
  refuses("does not broadcast to (2, 1, 1)", { score = T.chain():add(T.zeros { 10 }), q_offsets = { 0, 10 } }, packed,
    packed)
end)

test("options that exclude or need each other", function()
  local L, indices = T.layout.random { rows = 32, cols = 48, density = 1 }, T.zeros({ 1, 1, 2, 1 }, "i32")
  refuses("layout and block_indices exclude each other", { layout = L, block_indices = indices, block = 16 })
  refuses("block_indices needs `block`", { block_indices = indices })
  refuses("`block` goes with block_indices", { layout = L, block = 16 })
  refuses("q_offsets and kv_lengths exclude each other", { q_offsets = { 0, 10 }, kv_lengths = { 3 } }, packed, packed)
  refuses("q_offsets and layout exclude each other", { q_offsets = { 0, 10 }, layout = L }, packed, packed)
  refuses("kv_offsets needs q_offsets", { kv_offsets = { 0, 10 } })
  refuses("give kv_offsets", { q_offsets = { 0, 10 } }, packed, packed:slice { 0, 9 })
  refuses("pages needs kv_lengths", { pages = i32 { { 0 }, { 1 } } }, q, pool)
end)

test("blocks of another size", function()
  refuses("but 32 queries and 48 keys need 2 x 3", { layout = T.layout.dense { seq = 32 } })
  refuses("the layout has 2 heads", { layout = T.layout.random { rows = 32, cols = 48, heads = 2, density = 1 } })
  refuses("it must be (2 or 1, 4 or 2 or 1, 2, n)", { block_indices = T.zeros({ 1, 3, 2, 1 }, "i32"), block = 16 })
  refuses("block", { block_indices = T.zeros({ 1, 1, 2, 1 }, "i32"), block = 24 })
end)

test("positions that the host can see are validated", function()
  refuses("position 1 of kv_lengths is 49", { kv_lengths = { 48, 49 } })
  refuses("for 2 sequences it must be (2)", { kv_lengths = i32 { 48 } })
  refuses("kv_lengths is bf16; it must be i32 or i64", { kv_lengths = T.ones { 2 } })
  refuses("offsets never fall", { q_offsets = { 0, 6, 4, 10 } }, packed, packed)
  refuses("pages holds 3 at (1, 1), which is outside the pool of 3 pages",
    { pages = i32 { { 0, 9 }, { 1, 3 } }, kv_lengths = { 16, 17 } }, q, pool)
  refuses("a page is a multiple of 16", { pages = i32 { { 0 }, { 1 } }, kv_lengths = { 1, 1 } }, q,
    pool:slice({}, {}, { 0, 8 }))
  refuses("block_indices holds 3 at (0, 0, 1, 0)", { block_indices = i32 { { { { 0, 1 }, { 3, -1 } } } }, block = 16 })
  refuses("block_indices holds 2 at (0, 0, 1, 1)", { block_indices = i32 { { { { 2, 1 }, { 2, 2 } } } }, block = 16 })
end)

test("the gradient's operands", function()
  local out, lse = T.attention(q, k, k)
  test.raises(function() T.attention_backward(k, q, k, k, out, lse) end, "dout has the shape (2, 2, 48, 8)")
  test.raises(function() T.attention_backward(q, q, k, k, out, lse:t()) end, "it must be (2, 4, 32)")
  test.raises(function() T.attention_backward(q, q, k, k, out) end, "lse must be a tensor")
  test.raises(function() T.attention_backward(q, q, k, k, out, lse, { pages = i32 { { 0 } } }) end, "forward pass only")
end)

test("a config that cannot be", function()
  local function plan(o) T.explain(function() return T.attention(q, k, k, o) end, { card = "H100" }) end
  test.raises(function() plan { config = { split = 2 }, batch_invariant = true } end, "nothing is split")
  test.raises(function() plan { config = { tile_m = 48 } } end, "power of two")
end)

---Runs attention as a timed function does, on positions that it has just written, and waits.
local function unseen(name, list, o, x, y)
  o[name] = i32(list)
  local function refuse() error "the host may not look" end
  local out = require("tilua.tensor.storage").watch({ transfer = refuse }, T.attention, x or q, y or k, y or k, o)
  T.synchronize()
  return out
end

attentions.on_every_backend("a bad position that only the device sees is an error, and no more", function()
  local function fails(name, ...)
    local arguments = { ... }
    test.raises(function() unseen(name, unpack(arguments)) end, ("attention: %s held a bad position"):format(name))
  end
  fails("kv_lengths", { 48, 2 ^ 30 }, {})
  fails("kv_lengths", { -5, 48 }, {})
  fails("pages", { { 0, 2 ^ 30 }, { -1, 0 } }, { kv_lengths = { 32, 32 } }, q, pool)
  fails("block_indices", { { { { 0, 1 }, { 2 ^ 30, -2 } } } }, { block = 16 })
  fails("block_indices", { { { { 0, 1 }, { 2, 2 } } } }, { block = 16 })
  for _, offsets in ipairs { { 0, 6, 4, 10 }, { 1, 10 }, { 0, 9 }, { 0, 2 ^ 30, -2 ^ 30, 10 } } do
    fails("q_offsets", offsets, {}, packed, packed)
  end
  local x, y = T.randn(q.shape), T.randn(k.shape)
  test.close(unseen("kv_lengths", { 7, 40 }, {}, x, y), (T.attention(x, y, y, { kv_lengths = { 7, 40 } })))
end)

attentions.on_every_backend("a bad position that the kernel before puts right is no error", function()
  local lengths, bad, good = i32 { 0, 0 }, i32 { 2 ^ 30, -1 }, i32 { 7, 40 }
  local x, y = T.randn { 2, 4, 1, 8 }, T.randn(k.shape)
  local step = T.capture(function()
    lengths:copy(bad)
    lengths:copy(good)
    return (T.attention(x, y, y, { kv_lengths = lengths }))
  end)
  for _ = 1, 20 do step() end
  test.close(step(), (T.attention(x, y, y, { kv_lengths = { 7, 40 } })))
end)

test("positions that a timed function writes are not read back", function()
  local lengths = i32 { 7, 40 }
  local function step() return T.attention(q, k, k, { kv_lengths = lengths:clone() }) end
  test.ok(T.bench(step, { samples = 1 }).us > 0)
end)

test("only the work that the inputs call for is counted", function()
  local function flops(o)
    return T.bench(function() return T.attention(q, k, k, o) end, { samples = 1 }).flops / (4 * 4 * 8)
  end
  test.equal(flops {}, 2 * 32 * 48)
  test.equal(flops { causal = "top_left" }, 2 * 32 * 33 / 2)
  test.equal(flops { window = { 2, 0 } }, 2 * 32 * 3)
  test.equal(flops { kv_lengths = { 0, 10 } }, 32 * 10)
  test.equal(flops { layout = T.layout.from_strings { "100", "011" }, causal = "top_left" }, 2 * 16 * 17)
  test.equal(flops { block_indices = i32 { { { { 0, -1 }, { 2, 1 } } } }, block = 16 }, 2 * 3 * 256)
end)

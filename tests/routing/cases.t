-- The routing ops and rope, on inputs whose results are known.
local T = require "tilua"
local test = require "tilua.test"

local NAN = 0 / 0

local function i32(values) return T.tensor(values, "i32") end

local function tables(...)
  local all = {}
  for i, t in ipairs { ... } do all[i] = t:table() end
  return all
end

test("topk: of equal values the first comes first, and NaN is the largest", function()
  for _, dtype in ipairs { "bf16", "f16", "f32" } do
    test.equal(tables(T.topk(T.tensor({ 1, 3, 3, 3, 0 }, dtype), 2)), { { 3, 3 }, { 1, 2 } })
    test.equal(tables(T.topk(T.full({ 6 }, NAN, dtype), 2)), { { NAN, NAN }, { 0, 1 } })
    local edges = T.tensor({ -math.huge, -0.0, math.huge, 0, NAN, -1 }, dtype)
    test.equal(select(2, T.topk(edges, 6)), { 4, 2, 1, 3, 5, 0 })
  end
end)

test("topk: ties keep their order across a wide row, and f32 keeps its last bit", function()
  local x = T.ones({ 70000 }, "f32")
  x:slice { 69999, 70000 }:copy(T.tensor({ 1 + 2 ^ -23 }, "f32"))
  local want = { 69999 }
  for i = 0, 254 do want[i + 2] = i end
  test.equal(select(2, T.topk(x, 256)), want)
end)

test("route: experts with no tokens", function()
  test.equal(tables(T.route(T.full({ 4, 1 }, 2, "i32"), 4)),
    { { 0, 0, 0, 4, 4 }, { 0, 1, 2, 3 }, { { 0 }, { 1 }, { 2 }, { 3 } } })
end)

test("route: gather and slots undo each other, over many pairs", function()
  local tokens = T.device() == "gpu" and not test.small and 150001 or 1500
  local experts = T.randint({ tokens, 2 }, 0, 300)
  local offsets, gather, slots = T.route(experts, 300)
  local token = T.take(gather, slots):to "i64"
  test.equal({ offsets:get(300), (token:slice({ 1, tokens }) - token:slice { 0, tokens - 1 } - 1):abs():max() },
    { 2 * tokens, 0 })
  test.ok((slots - T.take(offsets, experts)):min() >= 0 and (T.take(offsets, experts + 1) - slots):min() > 0)
end)

test("take gives rows, or weighted sums of them", function()
  local x = T.tensor { { 1, 2 }, { 3, 4 } }
  test.equal(T.take(x, { 1, 1, 0 }), { { 3, 4 }, { 3, 4 }, { 1, 2 } })
  test.equal(T.take(x, i32 { { 1, 0 } }, { weights = T.tensor { { 2, -1 } } }), { { 5, 6 } })
end)

test("index_copy lets the last of repeats win", function()
  for _, count in ipairs { 3, 200, 3000 } do
    local src = T.zeros({ count, 1 }, "f32")
    src:slice { count - 1, count }:copy(T.ones { 1 })
    test.equal(T.index_copy(T.full({ 2, 1 }, 7, "f32"), T.ones({ count }, "i32"), src), { { 7 }, { 1 } })
  end
end)

test("rope turns by a quarter, passes the rest through, and turns back", function()
  local x, cos, sin = T.tensor { { 1, 2, 3, 4, 5 } }, T.zeros { 1, 2 }, T.ones { 1, 2 }
  test.equal(T.rope(x, cos, sin), { { -3, -4, 1, 2, 5 } })
  test.equal(T.rope(x, cos, sin, { interleaved = true }), { { -2, 1, -4, 3, 5 } })
  test.equal(T.rope(T.rope(x, cos, sin), cos, sin, { inverse = true }), x)
end)

test("sizes of 0", function()
  test.equal(T.topk(T.zeros { 3, 0 }, 0).shape, { 3, 0 })
  test.equal(T.route(T.zeros({ 0, 8 }, "i32"), 2), { 0, 0, 0 })
  test.equal(T.route(T.zeros({ 5, 0 }, "i32"), 0), { 0 })
  test.equal(T.take(T.ones { 3, 2 }, T.zeros({ 1, 0 }, "i32"), { weights = T.zeros { 1, 0 } }), { { 0, 0 } })
  local none = select(2, T.topk(T.zeros { 4 }, 0))
  test.equal(T.take(T.ones { 0, 2 }, none).shape, { 0, 2 })
  test.equal(T.index_copy(T.ones { 1, 2 }, none, T.zeros { 0, 2 }), { { 1, 1 } })
  test.equal(T.index_add(T.ones { 1, 2 }, none, T.zeros { 0, 2 }), { { 1, 1 } })
end)

test("what topk and route give is never read back", function()
  local reads
  local x, scores = T.randn { 8, 16 }, T.randn { 8, 4 }
  require("tilua.tensor.storage").watch({ transfer = function(op) reads = op end }, function()
    local weights, experts = T.topk(scores, 2)
    local _, gather, slots = T.route(experts, 4)
    T.index_add(x, gather, T.take(x, gather))
    T.take(T.take(x, gather), slots, { weights = weights })
  end)
  test.equal(reads, nil)
end)

test("a bad position made on the device is an error that names the op, and nothing else is harmed", function()
  for _, count in ipairs { 2, 200 } do
    local _, bad = T.topk(T.zeros { 256 }, count)
    local x, src, one = T.ones { 1, 16 }, T.ones { count, 16 }, T.ones { 1, 8 }
    for _, value in ipairs { 1, -1, 2 ^ 31 - 1 } do
      bad:copy(i32 { value })
      for op, call in pairs {
        take = function() T.take(x, bad) end,
        ["take: positions"] = function() T.take(x, bad, { weights = T.ones { count } }) end,
        index_copy = function() T.index_copy(x, bad, src) end,
        index_add = function() T.index_add(x, bad, src) end,
        rope = function() T.rope(src, one, one, { positions = bad }) end,
        ["route: experts"] = function() T.route(bad:reshape { count, 1 }, 1) end,
        ["cross_entropy: targets"] = function() T.cross_entropy(T.ones { count, 1 }, bad) end,
        cross_entropy_backward = function() T.cross_entropy_backward(1, T.ones { count, 1 }, bad, T.ones { count }) end,
      } do
        test.ok(test.raises(function() return call(), T.synchronize() end, op):find "held a bad position")
        T.synchronize()
      end
    end
  end
end)

test("only the rows that are named count as bytes", function()
  local x = T.zeros { 100, 64 }
  local timing = T.bench(function() return T.take(x, { 5, 5 }) end, { samples = 1 })
  test.close(timing.gbps * timing.us * 1e3, 2 * 4 + 3 * 128)
end)

test("mistakes", function()
  local x, table_of_two = T.zeros { 3, 4 }, T.zeros { 2, 2 }
  for message, call in pairs {
    ["topk: k must be from 0 to 4, the lesser of 256 and a row's 4 elements, got 5"] = function() T.topk(x, 5) end,
    ["topk: k must be a whole number, got nil"] = function() T.topk(x) end,
    ["topk: x is i32; it must have a float dtype"] = function() T.topk(x:to "i32", 1) end,
    ["route: experts must be a tensor (tokens, k), got a list"] = function() T.route({ 0 }, 1) end,
    ["route: position 1 of experts is 4; it must be at least 0 and below 4"] = function()
      T.route(i32 { { 0, 4 } }, 4)
    end,
    ["route: experts is bf16; it must be i32 or i64"] = function() T.route(x, 4) end,
    ["route: count must be from 0"] = function() T.route(i32 { { 0 } }, -1) end,
    ["take: position 0 of positions is -1"] = function() T.take(x, { -1 }) end,
    ["take: weights has the shape (3, 4); it must be (1), that of positions"] = function()
      T.take(x, { 0 }, { weights = x })
    end,
    ["take: out overlaps an input"] = function() T.take(x, { 2, 1, 0 }, { out = x }) end,
    ["take: positions has 1 positions, and there is nothing for them to name"] = function()
      T.take(T.zeros { 0, 4 }, (select(2, T.topk(T.zeros { 1 }, 1))))
    end,
    ["index_copy: src has the shape (2, 2); 2 positions into out (3, 4) need (2, 4)"] = function()
      T.index_copy(x, { 0, 1 }, table_of_two)
    end,
    ["index_copy: position 0 of positions is 3"] = function() T.index_copy(x, { 3 }, T.zeros { 1, 4 }) end,
    ["rope: x has 3 rows and the tables only 2"] = function() T.rope(x, table_of_two, table_of_two) end,
    ["rope: cos has the shape (3, 4); for x (3, 4) it must be (positions, pairs), with at most 2 pairs"] = function()
      T.rope(x, x, x)
    end,
    ["rope: sin has the shape (3, 4); it must be (2, 2)"] = function() T.rope(x, table_of_two, x) end,
    ["rope: positions has the shape (2), which does not broadcast to x's rows, (3)"] = function()
      T.rope(x, table_of_two, table_of_two, { positions = { 0, 1 } })
    end,
  } do
    test.raises(call, message)
  end
end)

-- T.cat, T.arange, means, keepdim, and a size of -1.
local T = require "tilua"
local test = require "tilua.test"

test("cat joins along any axis, whatever the strides", function()
  local a, b = T.tensor({ { 1, 2 }, { 3, 4 } }, "i64"), T.tensor({ { 5, 6 } }, "i64")
  test.equal(T.cat { a, b }, { { 1, 2 }, { 3, 4 }, { 5, 6 } })
  test.equal(T.cat({ b:t(), a:slice({}, { 0, 0 }), a:t() }, -1), { { 5, 1, 3 }, { 6, 2, 4 } })
  test.checks(function() return T.cat({ a, a }, 1) end)
  test.ok(T.bench(function() return T.cat { a, b } end, { samples = 1 }).us > 0)
end)

test("arange counts, and leaves the random numbers as they were", function()
  test.equal({ T.arange(3).dtype, T.arange(3):table(), T.arange(0).shape }, { "i32", { 0, 1, 2 }, { 0 } })
  test.equal(T.arange(3, { dtype = "f16", scale = -0.5 }), { 0, -0.5, -1 })
  test.equal(T.arange(100001):sum(), 100000 * 100001 / 2)
  T.seed(1)
  local first = T.randn { 4 }
  T.seed(1)
  T.arange(4)
  test.equal(T.randn { 4 }, first)
end)

test("a mean is rounded once, after its division", function()
  test.equal(T.full({ 2, 3000 }, 60000, "f16"):mean(-1), { 60000, 60000 })
  local whole = T.tensor({ { 1, 2 }, { 4, 4 } }, "i32")
  test.equal({ whole:mean(), whole:mean(0).dtype, whole:mean(0):table() }, { 2.75, "f64", { 2.5, 3 } })
  test.equal(T.zeros { 1, 0 }:mean(1), { 0 / 0 })
  local x = T.randn { 3, 700 }
  test.checks(function() return x:mean(1), x:mean(0) end)
end)

test("keepdim leaves axes of size 1", function()
  local x, keep = T.tensor { { 1, 2 }, { 3, 6 } }, { keepdim = true }
  test.equal(x:sum(0, keep), { { 4, 8 } })
  test.equal(x - x:mean(-1, keep), { { -0.5, 0.5 }, { -1.5, 1.5 } })
  test.equal(x:t():max(nil, keep), { { 6 } })
  test.equal(x:min(1, { keepdim = false }), { 1, 3 })
  test.ok(T.bench(function() return x:norm(1, keep) + 1 end, { samples = 1 }).us > 0)
end)

test("a size of -1 takes what is left", function()
  local x = T.zeros { 2, 3, 4 }
  test.equal({ x:reshape { 4, -1 }.shape, x:reshape(-1).shape, T.zeros { 0, 3 }:reshape { -1, 2 }.shape },
    { { 4, 6 }, { 24 }, { 0, 2 } })
end)

test("a map has sin and cos at any argument, floor, and round with ties to even", function()
  local function mapped(name, values)
    local x, chain = T.tensor(values, "f32"), T.chain():map(T.math[name])
    test.checks(function() return T.apply(x, chain) end)
    return T.apply(x, chain):table()
  end
  local angles = { 0, 1, -131071, 2 ^ 24 + 2, 2 ^ 100 }
  for _, name in ipairs { "sin", "cos" } do
    for i, got in ipairs(mapped(name, angles)) do test.close(got, math[name](angles[i]), { atol = 2e-7 }) end
  end
  test.equal(mapped("floor", { -1.5, 0.5, 2, math.huge }), { -2, 0, 2, math.huge })
  test.equal(mapped("round", { -1.5, 0.5, 1.5, 2.5, 2.75 }), { -2, 0, 2, 2, 3 })
end)

test("mistakes", function()
  local x = T.zeros { 2, 3 }
  for message, call in pairs {
    ["cat: expected a list of at least one tensor"] = function() T.cat {} end,
    ["cat: list[2] must be a tensor, got 1"] = function() T.cat { x, 1 } end,
    ["they may differ only in the size of axis 0"] = function() T.cat { x, x:t() } end,
    ["cat: list[2] is f32 (2, 3)"] = function() T.cat { x, x:to "f32" } end,
    ["cat: axis must be a whole number from 0 to 1"] = function() T.cat({ x }, 2) end,
    ["arange: n must be a whole number"] = function() T.arange(-1) end,
    ["arange: scale is 0.5, which needs a float dtype"] = function() T.arange(2, { scale = 0.5 }) end,
    ["arange: the last element would be 4294967296"] = function() T.arange(3, { scale = 2 ^ 31 }) end,
    ['mean: unknown option "keepdims"'] = function() x:mean(0, { keepdims = true }) end,
    ["reshape: only one size can be -1"] = function() x:reshape { -1, -1 } end,
    ["has 6 elements, and no one size for the -1 gives (4, -1) as many"] = function() x:reshape { 4, -1 } end,
    ["no one size for the -1 gives (0, -1)"] = function() T.zeros { 0 }:reshape { 0, -1 } end,
  } do
    test.raises(call, message)
  end
end)

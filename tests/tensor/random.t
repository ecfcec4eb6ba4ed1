-- Random tensors: their distributions, their seeds, and that both devices draw the same bits.
local T = require "tilua"
local test = require "tilua.test"

local N = test.small and 20000 or 200000

local function mean(t) return t:sum() / N end
local function differ(a, b) return (a - b):norm() > 0 end

test("the generator is Philox4x32-10: its published answer for a zero key and counter", function()
  local words = T.rand({ 4 }, { dtype = "f64", seed = 0, scale = 2 ^ 32 })
  test.equal(words, { 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 })
end)

test("randn has the moments of a normal, and neighbours are uncorrelated", function()
  local x, error_of_mean = T.randn({ N }, { dtype = "f64", seed = 1 }), N ^ -0.5
  test.close(mean(x), 0, { atol = 4 * error_of_mean })
  test.close(mean(x * x), 1, { atol = 6 * error_of_mean })
  test.close(mean(x * x * x * x), 3, { atol = 40 * error_of_mean })
  test.close(mean(x:slice { 1 } * x:slice { 0, N - 1 }), 0, { atol = 4 * error_of_mean })
  test.equal(T.randn({ N }, { dtype = "f64", seed = 1, scale = 0.25 }), x / 4)
end)

test("rand stays below 1 even in bf16", function()
  local x = T.rand({ N }, { seed = 2 })
  test.ok(x:min() >= 0 and x:max() < 1)
  test.close(mean(x), 0.5, { atol = 0.01 })
end)

test("randint is i32, reaches lo and excludes hi", function()
  local x = T.randint({ N }, -2, 3, { seed = 3 })
  test.equal({ x.dtype, x:min(), x:max() }, { "i32", -2, 2 })
  test.close(mean(x * x), 2, { atol = 0.05 })
  test.raises(function() T.randint({ 1 }, 3, 3) end, "hi, which is excluded")
  test.raises(function() T.randn({ 1 }, "i32") end, "T.randint")
end)

test("T.seed restarts the stream, which a seeded draw does not advance", function()
  T.seed(5)
  local first, second = T.randn { 16 }, T.randn { 16 }
  T.seed(5)
  test.equal(T.randn { 16 }, first)
  test.ok(differ(T.randn({ 16 }, { seed = 5 }), first))
  test.equal(T.randn { 16 }, second)
  test.ok(differ(first, second))
  test.ok(differ(T.randn({ 16 }, { seed = 1 }), T.randn({ 16 }, { seed = 2 ^ 32 + 1 })))
end)

test("a seed's values never change", function()
  test.equal(T.randn({ 4 }, { seed = 7 }), { 153 * 2 ^ -19, -0.3046875, 1.7890625, 1.0703125 })
  test.equal(T.randint({ 4 }, 0, 1000, { seed = 7 }), { 954, 750, 114, 85 })
end)

test("the CPU and the GPU draw the same values", function()
  test.needs_gpu()
  local function randint(dims, o) return T.randint(dims, -2 ^ 15, 2 ^ 15, o) end
  for name, draw in pairs { randn = T.randn, rand = T.rand, randint = randint } do
    for _, dtype in ipairs { "bf16", "f16", "f32", "f64" } do
      local function on(device) return draw({ N + 3 }, { dtype = dtype, device = device, seed = -9, scale = 0.3 }) end
      test.equal(on "gpu", on "cpu", name .. " " .. dtype)
    end
  end
end)

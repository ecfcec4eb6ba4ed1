-- Making tensors, and moving their values to and from Lua.
local T = require "tilua"
local test = require "tilua.test"
local contains = require "tests.support.contains"

local DTYPES = { "bf16", "f16", "f32", "f64", "i32", "i64" }

test("a new tensor is contiguous bf16 on the default device", function()
  local t = T.empty { 2, 3, 4 }
  test.equal({ t.shape, t.strides, t.dtype, t.device }, { { 2, 3, 4 }, { 12, 4, 1 }, "bf16", T.device() })
  test.equal(T.empty({ 1 }, { device = "cpu", dtype = "i64" }).device, "cpu")
end)

test("constants and lists, in every dtype", function()
  for _, dtype in ipairs(DTYPES) do
    test.equal(T.zeros({ 2 }, dtype):table(), { 0, 0 }, dtype)
    test.equal(T.ones({ 1, 2 }, { dtype = dtype, scale = 3 }):table(), { { 3, 3 } }, dtype)
    test.equal(T.full({ 37 }, -5, dtype):sum(), -185, dtype)
    test.equal(T.tensor({ { 1, -2 }, { 3, 4 } }, dtype):table(), { { 1, -2 }, { 3, 4 } }, dtype)
  end
end)

test("values round once, to the nearest, ties to even", function()
  local cases = {
    bf16 = { { 257, 256 }, { 259, 260 }, { 257 + 2 ^ -30, 258 }, { 3.4e38, 1 / 0 }, { 2 ^ -133, 2 ^ -133 } },
    f16 = { { 2049, 2048 }, { 65519, 65504 }, { 65520, 1 / 0 }, { 2 ^ -25, 0 }, { 1.5 * 2 ^ -25, 2 ^ -24 } },
    f32 = { { 2 ^ 24 + 1, 2 ^ 24 }, { -1e39, -1 / 0 }, { 0 / 0, 0 / 0 } },
  }
  for dtype, pairs_of_values in pairs(cases) do
    for _, case in ipairs(pairs_of_values) do
      local given, want = unpack(case)
      test.equal(T.tensor({ given }, dtype):get(0), want, dtype)
      test.equal(T.full({ 9 }, given, dtype):get(8), want, dtype)
      test.equal(T.tensor({ given }, "f64"):to(dtype):get(0), want, dtype)
    end
  end
end)

test("a conversion to integers truncates and saturates", function()
  test.equal(T.tensor({ 1.9, -1.9, 1e20, -1e20, 0 / 0 }, "f32"):to "i32", { 1, -1, 2 ^ 31 - 1, -2 ^ 31, 0 })
end)

test("sizes of 0 and tensors without axes are legal", function()
  test.equal(T.zeros({ 2, 0 }):table(), { {}, {} })
  test.equal((T.randn { 0, 3 } + T.ones { 3 }).shape, { 0, 3 })
  test.equal(T.tensor(7):table(), 7)
  test.equal(T.full({}, 2):get(), 2)
end)

test("odd sizes are refused, and 64-bit integers accepted", function()
  for _, size in ipairs { 2.5, -1, 0 / 0, 1 / 0, "3" } do
    test.raises(function() T.zeros { 2, size } end, "the size of axis 1 must be a whole number")
  end
  test.raises(function() T.zeros { 2 ^ 32, 2 ^ 32 } end, "(4294967296, 4294967296) is too large")
  test.raises(function() T.zeros { 2, nil, 3 } end, "with no nil")
  test.raises(function() T.zeros { 1, 1, 1, 1, 1, 1, 1, 1, 1 } end, "the limit is 8")
  test.equal(T.zeros({ 8LL, 2ULL }).shape, { 8, 2 })
end)

test("wrong options are refused at the caller's line, with the nearest name", function()
  local message = test.raises(function() T.zeros({ 1 }, { dtpye = "f32" }) end, 'did you mean "dtype"')
  contains(message, "create.t:" .. debug.getinfo(1, "l").currentline - 1 .. ": zeros:")
  test.raises(function() T.zeros({ 1 }, "fp32") end, 'did you mean "f32"')
  test.raises(function() T.zeros({ 1 }, T.ones { 1 }) end, "got a tensor")
  test.raises(function() T.zeros({ 1 }, { device = "cuda" }) end, "cpu, gpu")
end)

test("ragged lists and values that do not fit are refused by place", function()
  test.raises(function() T.tensor { { 1, 2 }, { 3 } } end, "[2] must be a list of 2")
  test.raises(function() T.tensor { { 1, "x" } } end, "[1][2] must be a number")
  test.raises(function() T.tensor({ 1.5 }, "i32") end, "whole number")
  test.raises(function() T.full({ 1 }, 2 ^ 31, "i32") end, "2147483647")
  local loop = {}
  loop[1] = loop
  test.raises(function() T.tensor(loop) end, "nest more than 8 deep")
end)

test("get and set count from 0", function()
  local t = T.zeros({ 2, 3 }, "f32")
  t:t():set(5, 2, 1)
  test.equal(t, { { 0, 0, 0 }, { 0, 0, 5 } })
  test.equal(t:get(1, 2), 5)
  test.raises(function() t:get(2, 0) end, "from 0 to 1, got 2")
  test.raises(function() t:get(0, -1) end, "got -1")
  test.raises(function() t:get(0) end, "needs 2 positions, got 1")
  test.raises(function() return t[1] end, "use t:get")
  test.raises(function() return t.shape[0] end, "count from 1")
end)

test("changing the shape list does not change the tensor", function()
  local t = T.zeros { 2, 3 }
  t.shape[1] = 99
  test.equal(t.shape, { 2, 3 })
end)

test("tensors print aligned, and large ones in part", function()
  local t = T.tensor({ { 1, 20 }, { -3.5, 4 } }, { device = "cpu" })
  test.equal(tostring(t), "tensor (2, 2) bf16 cpu\n     1  20\n  -3.5   4")
  contains(tostring(t:t()), "strides (1, 2)")
  local text = tostring(T.ones { 9, 100, 100 })
  contains(text, "[8, :, :]")
  test.ok(#text < 1000)
end)

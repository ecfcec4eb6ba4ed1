-- The default tolerance is tight enough to catch real faults and loose enough for right results.
local T = require "tilua"
local mock = require "tests.support.mock"
local test = require "tilua.test"

local DTYPES = { "bf16", "f16", "f32" }

test("small values do not hide behind an absolute tolerance", function()
  local weights = T.rand({ 1, 4096 }, { dtype = "f64", seed = 1 })
  local want = weights / weights:sum()
  for _, dtype in ipairs(DTYPES) do
    local got = want:to(dtype)
    test.close(got, want)
    test.equal({ T.compare(got * 0, want).ok, T.compare(got * 2, want).ok }, { false, false })
    got:set(0 / 0, 0, 77)
    test.equal(T.compare(got, want).position, { 0, 77 })
  end
end)

test("one element off by 5% of the largest fails, wherever it is", function()
  for _, want in ipairs { T.randn({ 128, 128 }, { dtype = "f32", seed = 2 }), T.full({ 128, 128 }, 120, "f32") } do
    for _, dtype in ipairs(DTYPES) do
      local got = want:to(dtype):clone()
      got:set(want:get(100, 3) + 0.05 * want:max(), 100, 3)
      local verdict = T.compare(got, want)
      test.equal({ verdict.ok, verdict.wrong, verdict.position }, { false, 1, { 100, 3 } })
    end
  end
end)

test("a sum with rounded steps passes, in rows and columns of very different sizes", function()
  local scale = T.ones({ 200, 1 }, "f64")
  scale:set(1000, 7, 0)
  local want, got = T.zeros({ 200, 50 }, "f64"), T.zeros { 200, 50 }
  for seed = 1, 6 do
    local term = T.randn({ 200, 50 }, { dtype = "f64", seed = seed }) * scale
    want, got = want + term, got + term:to "bf16"
  end
  test.close(got, want)
  test.close(got:t(), want:t())
end)

test("infinities and NaNs in want do not loosen the rest", function()
  local want = mock.f32 { { -math.huge, 1 }, { 0 / 0, 2 } }
  test.close(want:clone(), want)
  test.equal(T.compare(mock.f32 { { -math.huge, 1 }, { 0 / 0, 2.01 } }, want).position, { 1, 1 })
end)

test("rtol and atol replace the default", function()
  local got, want = mock.f32 { 1, 100 }, mock.f32 { 1.5, 101 }
  test.equal(T.compare(got, want, { atol = 1 }).ok, true)
  test.equal(T.compare(got, want, { atol = 0.5 }).position, { 1 })
  test.equal(T.compare(got, want, { rtol = 0.01 }).position, { 0 })
  test.equal(T.compare(got, want, { rtol = 0.01, atol = 0.5 }).ok, true)
  test.equal(T.compare(got * (1 + 2 ^ -23), got, { rtol = 0, atol = 0 }).ok, false)
end)

test("integers must be equal", function()
  test.equal(T.compare(T.tensor({ 1000000 }, "i32"), T.tensor({ 1000001 }, "i64")).ok, false)
  test.close(T.tensor({ 5 }, "i64"), T.tensor({ 5 }, "i64"))
end)

test("the tensors may be empty, of any rank, or on different devices", function()
  test.close(T.zeros { 0, 3 }, T.zeros { 0, 3 })
  test.close(T.ones {}, T.ones {})
  local x = T.randn { 2, 3, 4, 5 }
  test.close(x, x:to "cpu")
  test.close(x:to "cpu", x)
end)

test("comparing inside a check is not itself checked", function()
  local x = T.ones { 4, 4 }
  test.equal(T.check(function() T.compare(x, x) end).ok, false)
end)

test("assert_close raises, and mistakes are refused", function()
  local x = T.ones { 2, 3 }
  test.raises(function() T.assert_close(x * 2, x) end, "assert_close: 6 of 6 elements are wrong")
  test.raises(function() T.compare(x, x:t()) end, "(2, 3) and want has shape (3, 2)")
  test.raises(function() T.compare(x) end, "want")
  test.raises(function() T.compare(x, x, { rtol = -1 }) end, "rtol must be")
  test.raises(function() T.compare(x, x, { atol = 0 / 0 }) end, "atol must be")
end)

-- The two FP8 dtypes: every code, conversions, copies and files.
local T = require "tilua"
local test = require "tilua.test"
local draw = require "tests.support.draw"
local ffi = require "ffi"
local tensor = require "tilua.tensor"

local INF, NAN = math.huge, 0 / 0
local FORMATS = { e4m3 = { bits = 3, bias = 7, last = 126 }, e5m2 = { bits = 2, bias = 15, last = 123 } }

local function value_of(code, format)
  local magnitude, one = code % 128, 2 ^ format.bits
  local exponent = math.floor(magnitude / one)
  local value = (magnitude % one / one + math.min(exponent, 1)) * 2 ^ (math.max(exponent, 1) - format.bias)
  if magnitude > format.last then value = magnitude == 124 and INF or NAN end
  return code < 128 and value or -value
end

local function codes_of(t)
  local on_cpu, codes = t:to "cpu":contiguous(), {}
  for i = 1, t.shape[1] do codes[i] = ffi.cast("uint8_t*", tensor.pointer(on_cpu))[i - 1] end
  return codes
end

local function every_code(dtype)
  local t = T.empty({ 256 }, { dtype = dtype, device = "cpu" })
  for code = 0, 255 do ffi.cast("uint8_t*", tensor.pointer(t))[code] = code end
  return t:to(T.device())
end

for dtype, format in pairs(FORMATS) do
  test("all codes of " .. dtype .. " convert both ways", function()
    local values, back = {}, {}
    for code = 0, 255 do
      local value = value_of(code, format)
      values[code + 1], back[code + 1] = value, value ~= value and 127 or math.abs(value) == INF and code - 1 or code
    end
    local wide = T.tensor(values, "f32")
    test.equal(every_code(dtype):to "f32", wide)
    test.equal(T.dequantize(every_code(dtype), T.ones({ 1 }, "f32"), { dtype = "f32" }), wide)
    test.equal(codes_of(wide:to(dtype)), back)
  end)

  test("halfway between two codes of " .. dtype .. " is the even one, for quantize too", function()
    local values, wanted = { value_of(format.last, format) }, { format.last }
    for code = 0, format.last - 1 do
      local half = (value_of(code, format) + value_of(code + 1, format)) / 2
      for value, nearest in pairs { [half] = code + code % 2, [half * (1 - 2 ^ -20)] = code,
        [-half * (1 + 2 ^ -20)] = 129 + code } do
        values[#values + 1], wanted[#wanted + 1] = value, nearest
      end
    end
    local x = T.tensor(values, "f32")
    test.equal(codes_of(x:to(dtype)), wanted)
    test.equal(codes_of((T.quantize(x, { dtype = dtype, per = "row", power_of_two = true }))), wanted)
  end)
end

test("overflow saturates, and subnormals round to even", function()
  local function through(values) return T.tensor(values, "f32"):to "e4m3":to "f32" end
  local tiny = 2 ^ -9
  test.equal(through { 448, 465, 1000, NAN, -INF }, T.tensor({ 448, 448, 448, NAN, -448 }, "f32"))
  test.equal(through { tiny / 2, tiny * (0.5 + 2 ^ -11), 1.5 * tiny, 2.5 * tiny }:table(),
    { 0, tiny, 2 * tiny, 2 * tiny })
  local x = T.tensor({ 1000, INF, 3.3 }, "f32")
  test.checks(function() return x:to "e4m3", x:to "e5m2" end)
end)

test("views of any alignment copy, fill and add", function()
  for seed = 1, 40 do
    math.randomseed(seed)
    local dims = { math.random(150), math.random(150) }
    local from, to = draw.strided(dims, "e4m3"), draw.strided(dims, "e4m3")
    test.equal(to:copy(from):to "f32", from:to "f32", "seed " .. seed)
    test.checks(function() return to:copy(from), from:contiguous(), from + to, T.full(dims, 3, "e5m2") end)
  end
  test.equal({ T.full({ 2, 300 }, 448, "e4m3"):sum(1):table() }, { { 134400, 134400 } })
end)

test("files keep FP8 when asked", function()
  local path = os.tmpname()
  local saved = { a = every_code "e4m3", b = every_code "e5m2", c = T.ones({ 1 }, "f32") }
  T.save(path .. ".safetensors", saved)
  T.save(path .. ".npy", saved.b)
  local kept, widened = T.load(path .. ".safetensors", { fp8 = true, dtype = "f16" }), T.load(path .. ".safetensors")
  test.equal({ kept.a.dtype, kept.b.dtype, kept.c.dtype }, { "e4m3", "e5m2", "f16" })
  test.equal({ codes_of(kept.a), codes_of(kept.b) }, { codes_of(saved.a), codes_of(saved.b) })
  test.equal(widened.a, saved.a:to "bf16")
  test.equal(T.load(path .. ".npy"), saved.b:to "f32")
  for _, ending in ipairs { "", ".safetensors", ".npy" } do os.remove(path .. ending) end
end)

test("ops that have no use for FP8 say so", function()
  local q, x = T.ones({ 2, 2, 16, 16 }, "e4m3"), T.ones { 2, 2, 16, 16 }
  for _, misuse in ipairs {
    function() T.softmax(q) end, function() T.softmax(x, { mask = q }) end, function() T.attention(q, q, q) end,
    function() T.rmsnorm(q) end, function() T.apply(q, T.chain()) end, function() T.chain():add(q) end,
    function() T.gemm(x, x, { out = q }) end, function() T.gemm(x, x, { dtype = "e4m3" }) end,
    function() T.gemm(q, x) end, function() T.gemm_symmetric(q) end, function() T.gemm_backward(q, q, q) end,
    function() T.quantize(q) end, function() T.topk(q, 1) end,
  } do test.raises(misuse, "e4m3") end
  test.equal(T.take(q, { 1 }):to "bf16", T.take(x, { 1 }))
end)

-- T.quantize, T.dequantize, and the chain's step.
local T = require "tilua"
local test = require "tilua.test"
local draw = require "tests.support.draw"
local products = require "tests.support.products"

local INF, NAN = math.huge, 0 / 0
local random, pick, chance = math.random, draw.pick, draw.chance
local PERS = { "tensor", "row", { 1, 128 }, { 128, 128 } }

test("a scale is the greatest magnitude over the dtype's", function()
  local x = T.tensor { { 7, -14 }, { 896, 1 } }
  local q, scale = T.quantize(x)
  test.equal({ q:table(), scale:table(), q.dtype, scale.dtype },
    { { { 3.5, -7 }, { 448, 0.5 } }, { { 2 } }, "e4m3", "f32" })
  q, scale = T.quantize(x, { per = "row", dtype = "e5m2" })
  test.equal({ q:table(), scale:table() }, { { { 28672, -57344 }, { 57344, 64 } }, { { 2 ^ -12 }, { 2 ^ -6 } } })
  test.equal(T.dequantize(q, scale), x)
  scale = select(2, T.quantize(T.tensor { { 448 }, { 450 }, { 3 } }, { per = "row", power_of_two = true }))
  test.equal(scale:table(), { { 1 }, { 2 }, { 2 ^ -7 } })
end)

test("the shapes of the scales", function()
  for i, shape in ipairs { { 1, 1 }, { 2, 129, 1 }, { 2, 129, 3 }, { 2, 2, 3 } } do
    test.equal({ unpack(select(2, T.quantize(T.ones { 2, 129, 300 }, { per = PERS[i] })).shape) }, shape)
  end
  test.equal(select(2, T.quantize(T.ones { 2, 0 }, { per = "row" })):table(), { { 1 }, { 1 } })
end)

test("blocks of zeros, tiny values, NaN and inf", function()
  local x = T.zeros({ 1, 5 * 128 }, "f32")
  for block, value in ipairs { 2 ^ -126, 1, NAN, -INF } do x:set(value, 0, 128 * block + 5) end
  for _, power_of_two in ipairs { false, true } do
    local q, scale = T.quantize(x, { per = { 1, 128 }, power_of_two = power_of_two })
    test.equal(scale, T.tensor({ { 1, 2 ^ -126, power_of_two and 2 ^ -8 or 1 / 448, NAN, NAN } }, "f32"))
    test.equal({ q:get(0, 5), q:get(0, 133), q:get(0, 261) }, { 0, 1, power_of_two and 256 or 448 })
    test.equal(q:slice({}, { 0, 384 }):to "f32":abs():max(), power_of_two and 256 or 448)
  end
end)

local function hold_to_definition(x, q, scale, per, text)
  local rows, cols = x.shape[#x.shape - 1], x.shape[#x.shape]
  local height, width = unpack(per == "tensor" and { INF, INF } or per == "row" and { 1, INF } or per)
  local values, largest = x:to "f64":contiguous():reshape { -1, rows, cols }, q.dtype == "e4m3" and 448 or 57344
  local batch, row, col = values.shape[1] - 1, random(rows) - 1, random(cols) - 1
  local function range(at, size, count)
    return size == INF and {} or { at - at % size, math.min(at - at % size + size, count) }
  end
  local block = values:slice(per == "tensor" and {}
    or { batch, batch + 1 }, range(row, height, rows), range(col, width, cols))
  local scales = scale:reshape { -1, scale.shape[#scale.shape - 1], scale.shape[#scale.shape] }
  local found = scales:get(scales.shape[1] - 1, math.floor(row / height), math.floor(col / width))
  test.close(found, block:abs():max() / largest, { rtol = 2 ^ -23 }, text)
  local quotient = values:get(batch, row, col) / found
  test.ok(math.abs(q:reshape { -1, rows, cols }:get(batch, row, col) - quotient) <= math.abs(quotient) / 8 + 2 ^ -10,
    text)
end

test("random tensors", function()
  for seed = 1, test.small and 12 or 80 do
    math.randomseed(seed)
    T.seed(seed)
    local dims = { unpack(pick { {}, {}, { 3 }, { 2, 1, 2 } }) }
    local wide = chance(0.1) and T.device() == "gpu"
    dims[#dims + 1] = random(wide and 3 or 200)
    dims[#dims + 1] = pick { 1, 8 } * random(wide and 40000 or pick { 4, 40 })
    local x = draw.strided(dims, pick { "bf16", "bf16", "f16", "f32", "f64" }, pick { 1, 100, 1e-2 })
    local o = { per = pick(PERS), dtype = pick { "e4m3", "e5m2" }, power_of_two = chance(0.3) }
    local text = ("seed %d: %s %s"):format(seed, x.dtype, x.shape)
    local q, scale = T.quantize(x, o)
    if not o.power_of_two then hold_to_definition(x, q, scale, o.per, text) end
    local wanted = { dtype = pick { "bf16", "f16", "f32" } }
    test.checks(function() return T.quantize(x, o), T.dequantize(q, scale, wanted), T.dequantize(q:t(), scale:t()) end,
      nil, text)
    local error = T.dequantize(q, scale, { dtype = "f64" }) - x:to "f64"
    test.ok(error:norm() <= x:norm() * (o.dtype == "e4m3" and 2 ^ -4 or 2 ^ -3), text)
  end
end)

products.on_every_backend("the chain's step gives what T.quantize makes of the f32 result", function(_, backend)
  for seed = 1, test.small and 4 or backend == "reference" and 10 or 50 do
    math.randomseed(seed)
    local m, n = random(backend == "reference" and 20 or 300), pick { 2, 32, 32, 256 } * random(12)
    local x, w = products.integers({ m, 16 }, seed), products.integers({ 2, 16, n }, seed + 1)
    local how = { per = { 1, 128 }, dtype = pick { "e4m3", "e5m2" }, power_of_two = chance(0.3) }
    local chain = pick { T.chain():add(100), T.chain():reglu(), T.chain():keep():reglu():mul(2) }
    local o = { backend = backend, m_offsets = chance(0.3) and products.offsets(2, m) or nil }
    local plain = T.gemm(x, w, { backend = backend, m_offsets = o.m_offsets, epilogue = chain, dtype = "f32" })
    local function call() return T.gemm(x, w, o) end
    o.epilogue = chain:quantize(how)
    if backend == "hopper" and chance(0.6) then
      local pingpong = chance(0.5)
      o.config = { tile_m = pingpong and 64 or 128, tile_n = pick { 128, 256 }, pingpong = pingpong, split_k = 1 }
    end
    how.backend = backend == "reference" and backend or nil -- which divides, and so may break a tie the other way
    local results, q, scale = { call() }, T.quantize(plain, how)
    test.equal(results[1]:to "f32", q:to "f32", "seed " .. seed)
    test.equal(results[#results], scale, "seed " .. seed)
    test.checks(call, nil, "seed " .. seed)
  end
end)

test("a gated product quantizes in its one launch", function()
  local x, w = T.empty { 4096, 1024 }, T.empty { 8192, 1024 }
  local o = { epilogue = T.chain():swiglu():quantize { per = { 1, 128 } } }
  test.equal(T.explain(function() return T.gemm(x, w:t(), o) end, { card = "H100" })[1].temporary_bytes, 0)
end)

test("mistakes", function()
  local x = T.ones { 200, 300 }
  local q = x:to "e4m3"
  test.raises(function() T.quantize(x, { per = { 32, 32 } }) end, '"row", { 1, 128 } or { 128, 128 }, got { 32, 32 }')
  test.raises(function() T.quantize(x, { per = "column" }) end, 'got "column"')
  test.raises(function() T.quantize(x, { per = 128 }) end, "per must be")
  test.raises(function() T.quantize(x, { dtype = "bf16" }) end, "e5m2")
  test.raises(function() T.dequantize(x, x) end, "q is bf16; it must be e4m3 or e5m2")
  test.raises(function() T.dequantize(q, T.ones { 4, 3 }) end, "it must be (1 or 2 or 200, 1 or 3 or 300)")
  test.raises(function() T.chain():quantize { per = "row" } end, "in a chain, per must be { 1, 128 }")
  test.raises(function() T.chain():quantize():relu() end, "no step can follow quantize")
  test.raises(function() T.apply(x, T.chain():quantize(), { out = x }) end, "no use for out")
end)

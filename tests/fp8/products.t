-- Scaled products of FP8.
local T = require "tilua"
local test = require "tilua.test"
local dispatch = require "tilua.ops.dispatch"
local draw = require "tests.support.draw"
local judge = require "tilua.modes.check.judge"
local products = require "tests.support.products"

local random, pick, chance = math.random, draw.pick, draw.chance

local function f32(values) return T.tensor(values, "f32") end

products.on_every_backend("a short last block has its own scale", function(gemm)
  local a, b = T.ones({ 1, 192 }, "e4m3"), T.ones({ 192, 1 }, "e5m2")
  test.equal(gemm(a, b, { a_scale = f32 { { 1, 4 } } }):table(), { { 384 } })
  test.equal(gemm(a, b, { a_scale = T.tensor { 2 }, b_scale = f32 { { 1 }, { 4 } } }):table(), { { 768 } })
  test.equal({ T.gemm(a, b):table(), T.gemm(a, b).dtype }, { { { 192 } }, "bf16" })
end)

products.on_every_backend("the narrow accumulator loses only what shares 128 terms with a large one", function(gemm)
  local a = T.ones({ 1, 4096 }, "e4m3")
  a:set(256, 0, 0)
  local sum = gemm(a, a:t()):get(0, 0)
  test.ok(sum >= 69631 - 127 and sum <= 69631, sum)
  for _, precision in ipairs { "fast", "tf32" } do
    test.checks(function() return gemm(a, a:t(), { precision = precision }) end)
  end
end)

test("the slack does not hide a wrong or missing scale on one block", function()
  local a, a_scale = T.quantize(T.randn { 32, 7168 }, { per = { 1, 128 } })
  local w, w_scale = T.quantize(T.randn { 32, 7168 }, { per = { 128, 128 } })
  local function product(scale) return T.gemm(a, w:t(), { a_scale = a_scale, b_scale = scale:t(), dtype = "f32" }) end
  local expected
  dispatch.under(function(call) expected = judge.expectations(call, dispatch.choose(call).backend)[1] end, product,
    w_scale)
  for factor, passes in pairs { [1] = true, [1.25] = false, [1 / w_scale:get(0, 20)] = false } do
    local other = w_scale:clone()
    other:set(factor * other:get(0, 20), 0, 20)
    test.equal(judge.tensors(product(other), expected, { rounds = true }).ok, passes, factor)
  end
end)

test("a tile of 192 columns follows the scales of blocks, wherever it starts", function()
  products.needs_hopper()
  local a, a_scale = T.quantize(T.randn { 200, 1200 }, { per = { 1, 128 } })
  local w = T.randn({ 712, 1200 }, "e4m3")
  local of_blocks, of_runs = T.rand({ 10, 6 }, "f32"), T.rand({ 1, 6 }, "f32")
  for _, o in ipairs { { a_scale = a_scale, b_scale = of_blocks }, { b_scale = of_runs },
    { b_scale = of_runs, precision = "fast" } } do
    for _, pingpong in ipairs { false, true } do
      o.config = { tile_m = pingpong and 64 or 128, tile_n = 192, pingpong = pingpong, swap_ab = false }
      test.checks(function() return T.gemm(a, w:t(), o) end)
    end
  end
end)

test("mistakes", function()
  local a, b = T.ones({ 200, 300 }, "e4m3"), T.ones({ 2, 300, 130 }, "e4m3")
  local function refuses(words, o, left) test.raises(function() T.gemm(left or a, b, o) end, words) end
  refuses("a_scale has the shape (200, 300); for (200, 300) it must be (1 or 2 or 200, 1 or 3)",
    { a_scale = a:to "f32" })
  refuses("it must be (1 or 3, 1 or 2 or 130), after axes that broadcast to (2)", { b_scale = T.ones { 2, 3 } })
  refuses("b_scale has the shape (3, 1, 1)", { b_scale = T.ones { 3, 1, 1 } })
  refuses("a_scale is i32", { a_scale = T.ones({ 1 }, "i32") })
  refuses("takes no k_offsets", { k_offsets = { 0, 300 } })
  refuses("takes no layout", { layout = T.layout.dense { seq = 16 } })
  refuses("a is bf16 and b is e4m3", {}, a:to "bf16")
  test.raises(function() T.gemm(T.ones { 2, 2 }, T.ones { 2, 2 }, { a_scale = T.ones { 1 } }) end, "are for FP8")
end)

-- ---- Random products

---Scales for an operand whose axis of K is the last, which differ enough to tell them apart.
local function draw_scales(dims)
  if chance(0.1) then return nil end
  local own = { unpack(dims) }
  for axis = 1, #dims - 2 do own[axis] = pick { 1, dims[axis] } end
  own[#own - 1] = pick { 1, dims[#dims - 1], math.ceil(dims[#dims - 1] / 128) }
  own[#own] = pick { 1, math.ceil(dims[#dims] / 128) }
  return draw.strided(own, pick { "f32", "f32", "f32", "bf16" })
end

local function draw_product(o, most)
  local tidy = o.backend == "cublas"
  local m = (tidy and 4 or 1) * random(chance(0.3) and 20 or most / (tidy and 4 or 1))
  local n, k = (tidy and 16 or pick { 2, 16 }) * random(most / 8),
    pick { 128, tidy and 128 or 16, tidy and 128 or 1 } * random(12)
  local form = tidy and "dense" or pick { "dense", "dense", "batched", "groups" }
  local a_dims, b_dims = form == "batched" and { 2, 1, m, k } or { m, k }, form == "dense" and { n, k } or { 3, n, k }
  if not tidy and chance(0.25) then
    o.gather = {}
    for i = 1, random(most) do o.gather[i] = random(m) - 1 end
  end
  if form == "groups" then o.m_offsets = products.offsets(3, o.gather and #o.gather or m) end
  local formats = chance(0.5) and { "e4m3", "e4m3" }
    or pick { { "e5m2", "e4m3" }, { "e4m3", "e5m2" }, { "e5m2", tidy and "e4m3" or "e5m2" } }
  local w_scale = draw_scales(b_dims)
  o.a_scale, o.b_scale = draw_scales(a_dims), w_scale and w_scale:t()
  o.precision, o.dtype = chance(0.4) and "fast" or nil, pick { "bf16", "f16", "f32" }
  o.epilogue = pick { T.chain(), T.chain(), T.chain():bias(T.randn { n }):relu(), T.chain():mul(0.1):swiglu() }
  return draw.strided(a_dims, formats[1]), draw.strided(b_dims, formats[2], k ^ -0.25):t()
end

---The same product of float64 operands, which plain Lua has scaled.
local function by_definition(a, b, o)
  local function widened(q, scale)
    local x = q:to "f64":contiguous()
    if not scale then return x end
    for axis = -2, -1 do
      local rank, places = #scale.shape, {}
      local size, count = x.shape[#x.shape + 1 + axis], scale.shape[rank + 1 + axis]
      for i = 0, size - 1 do places[i + 1] = count == 1 and 0 or count == size and i or math.floor(i / 128) end
      local order = { 0, 1, 2, 3 }
      order[1], order[rank + 1 + axis] = rank + axis, 0
      scale = T.take(scale:permute(unpack(order, 1, rank)), places):permute(unpack(order, 1, rank))
    end
    return x * scale:to "f64"
  end
  return T.gemm(widened(a, o.a_scale), widened(b, o.b_scale),
    { gather = o.gather, m_offsets = o.m_offsets, epilogue = o.epilogue, dtype = o.dtype })
end

local backends = products.backends()
if backends[1] == "hopper" then backends[#backends + 1] = "cublas" end

for _, backend in ipairs(backends) do
  test("random products on " .. backend, function()
    for seed = 1, test.small and 10 or backend == "hopper" and 250 or 40 do
      math.randomseed(seed)
      T.seed(seed)
      local o = { backend = backend }
      local a, b = draw_product(o, backend == "reference" and (seed % 8 == 0 and 144 or 16) or 400)
      local function call() return T.gemm(a, b, o) end
      if backend ~= "cublas" then products.choose_config(o, call, true) end
      local text = ("seed %d: %s %s by %s %s"):format(seed, a.dtype, a.shape, b.dtype, b.shape)
      if backend == "reference" then test.close(call(), by_definition(a, b, o), nil, text) end
      test.checks(call, nil, text)
    end
  end)
end

products.on_every_backend("a batch_invariant row has the same bits alone", function(gemm)
  local a, a_scale = T.quantize(T.randn { 130, 1024 }, { per = "row" })
  local w, w_scale = T.quantize(T.randn { 40, 1024 }, { per = "row" })
  local function rows(range)
    return gemm(a:slice(range), w:t(), { a_scale = a_scale:slice(range), b_scale = w_scale:t(),
      batch_invariant = true })
  end
  test.equal(rows { 0, 1 }, rows {}:slice { 0, 1 })
end)

-- Reductions as steps of a chain, and :drop().
local T = require "tilua"
local test = require "tilua.test"
local draw = require "tests.support.draw"
local products = require "tests.support.products"

local INF, NAN = math.huge, 0 / 0
local random, pick, chance = math.random, draw.pick, draw.chance

local function identity(size)
  local eye = T.zeros { size, size }
  for i = 0, size - 1 do eye:set(1, i, i) end
  return eye
end

local function on_every_backend(name, body)
  products.on_every_backend(name, function(_, backend) T.with({ backend = backend }, function() body(backend) end) end)
end

on_every_backend("each reduction, along each axis, leaves x as it is", function()
  local chain = T.chain():sum(-1):sum(-2):max(1):max(0):sum_squares(-1):mul(0):logsumexp(-1):add(7)
  local y, rows, columns, tops, highs, squares, lse = T.gemm(T.tensor { { 1, 2, 3 }, { 4, -5, 0 } }, identity(3),
    { epilogue = chain })
  products.all_equal(y, 7)
  test.equal({ rows:table(), columns:table(), tops:table() }, { { 6, -1 }, { 5, -3, 3 }, { 3, 4 } })
  test.equal({ highs:table(), squares:table(), rows.dtype }, { { 4, 2, 3 }, { 14, 41 }, "f32" })
  test.close(lse, T.full({ 2 }, math.log(3), "f32"))
end)

on_every_backend("drop returns only what was kept, in order", function()
  local chain = T.chain():max(-1):relu():keep("f32"):sum(-2):mul(3):drop()
  local results = { T.gemm(T.tensor { { 1, -2 } }, identity(2), { epilogue = chain }) }
  test.equal({ #results, results[1]:table(), results[2]:table(), results[3]:table() },
    { 3, { 1 }, { { 1, 0 } }, { 1, 0 } })
end)

on_every_backend("groups of rows each get their own columns' reduction, empty ones too", function()
  local o = { m_offsets = { 0, 17, 17, 20 }, epilogue = T.chain():sum(-2):max(-2):sum(-1):drop() }
  local sums, tops, rows = T.gemm(T.ones { 20, 2 }, T.ones { 3, 2, 1 }, o)
  test.equal({ sums:table(), tops:table() }, { { { 34 }, { 0 }, { 6 } }, { { 2 }, { -INF }, { 2 } } })
  test.equal(rows, T.full({ 20 }, 2, "f32"))
end)

on_every_backend("with no rows or columns a reduction is of nothing", function()
  local chain = T.chain():sum(-1):logsumexp(-1):max(-2):drop()
  local sums, lse = T.gemm(T.ones { 2, 4 }, T.ones { 4, 0 }, { epilogue = chain })
  test.equal({ sums:table(), lse:table() }, { { 0, 0 }, { -INF, -INF } })
  test.equal(select(3, T.gemm(T.ones { 0, 4 }, T.ones { 4, 1 }, { epilogue = chain })):table(), { -INF })
end)

on_every_backend("logsumexp of infinities, NaN and large values", function()
  local x = T.full({ 5, 700 }, -INF, "f32")
  x:set(1e30, 1, 699)
  x:set(INF, 2, 300)
  x:set(NAN, 3, 5)
  x:slice({ 4, 5 }, { 698, 700 }):copy(T.full({ 1 }, -200, "f32"))
  local lse = T.gemm(T.zeros { 5, 8 }, T.zeros { 8, 700 }, { epilogue = T.chain():add(x):logsumexp(-1):drop() })
  test.equal({ lse:get(0), lse:get(1), lse:get(2), lse:get(3) ~= lse:get(3) }, { -INF, x:get(1, 699), INF, true })
  test.close(lse:get(4), math.log(2) - 200, { rtol = 1e-6 })
end)

on_every_backend("a batch_invariant row's reduction has the same bits alone", function()
  local x, w = T.randn { 300, 64 }, T.randn { 64, 1000 }
  local o = { batch_invariant = true, epilogue = T.chain():logsumexp(-1):drop() }
  test.equal(T.gemm(x:slice { 0, 1 }, w, o), T.gemm(x, w, o):slice { 0, 1 })
end)

test("a dropped result is in no temporary", function()
  local x, w = T.empty { 8192, 64 }, T.empty { 32768, 64 }
  local function call() return T.gemm(x, w:t(), { epilogue = T.chain():logsumexp(-1):drop() }) end
  for _, card in ipairs { "H100", "A100" } do
    test.ok(T.explain(call, { card = card })[1].temporary_bytes < 8192 * 32768 / 8, card)
  end
end)

test("mistakes", function()
  local x = T.ones { 2, 4, 4 }
  local function refuses(words, chain, o)
    test.raises(function() T.gemm(x, x, { epilogue = chain, out = o }) end, words)
  end
  refuses("sum is along axis 0 of (2, 4, 4); it must be one of the last two", T.chain():sum(0))
  refuses("no use for out or dtype", T.chain():sum(-1):drop(), x:clone())
  test.raises(function() T.chain():sum(-3) end, "along axis -1 or -2, got -3")
  test.raises(function() T.chain():max() end, "max: axis must be -1 or -2, got nil")
  test.raises(function() T.chain():relu():drop() end, "the chain has kept nothing")
  test.raises(function() T.chain():sum(-1):drop():relu() end, "no step can follow drop")
  test.raises(function() T.apply(T.ones { 4 }, T.chain():sum(-2)) end, "one of the last two")
  test.raises(function() T.gemm_symmetric(x, { epilogue = T.chain():sum(-1) }) end, "cannot take sum")
  test.raises(function() T.attention(x, x, x, { q_offsets = { 0, 2 }, score = T.chain():max(-1) }) end, "max")
end)

-- ---- Random calls

local FOLDS = {
  sum = function(x, axis) return x:sum(axis) end,
  max = function(x, axis) return x:max(axis) end,
  sum_squares = function(x, axis) return (x * x):sum(axis) end,
  logsumexp = function(x, axis)
    return T.apply(T.apply(x, T.chain():exp()):sum(axis), T.chain():map(function(sum) return T.math.log(sum) end))
  end,
}

local function draw_operands(o, most)
  local form, batch = pick { "dense", "dense", "m_groups", "k_groups", "sparse" }, pick { {}, { 2 }, { 2, 1, 2 } }
  local m, n, k = random(most), 2 * random(most), random(most)
  local function matrices(rows, cols, lead)
    local dims = { unpack(lead or {}) }
    dims[#dims + 1], dims[#dims + 2] = rows, cols
    return draw.strided(dims, "bf16", k ^ -0.25)
  end
  if form == "m_groups" then o.m_offsets = products.offsets(3, m) end
  if form == "k_groups" then o.k_offsets = products.offsets(3, k) end
  if form == "sparse" and o.backend ~= "cublas" then
    local L = T.layout.random { rows = 32, cols = 64, block = 16, density = 0.5, seed = random(99) }
    local s = T.to_sparse(matrices(32, 64), L)
    if chance(0.5) then return s, matrices(64, n) end
    return matrices(m, 32), s
  end
  return matrices(m, k, form == "dense" and batch), matrices(k, n, form == "m_groups" and { 3 })
end

local function hold_to_glue(a, b, o, name, axis, text)
  local results = { T.gemm(a, b, o) }
  local x, reduced = results[#results - 1], results[#results]
  if not (o.m_offsets and axis == -2) then
    test.close(reduced, FOLDS[name](x, axis):to "f32", { rtol = 1e-6, atol = 1e-6 }, text)
  end
end

local backends = products.backends()
if backends[1] ~= "reference" and not os.getenv "CUDA_FORCE_PTX_JIT" then backends[#backends + 1] = "cublas" end

for _, backend in ipairs(backends) do
  test("random reductions on " .. backend, function()
    for seed = 1, test.small and 6 or backend == "cublas" and 20 or 100 do
      math.randomseed(seed)
      T.seed(seed)
      local o, name, axis = { backend = backend }, pick { "sum", "max", "sum_squares", "logsumexp" }, pick { -1, -2 }
      local a, b = draw_operands(o, backend == "reference" and 20 or 400)
      local chain = pick { T.chain(), T.chain():tanh(), T.chain():swiglu() }
      chain = backend == "reference" and chain:keep "f64" or chance(0.3) and chain:sum(-3 - axis) or chain
      chain = chain[name](chain, axis)
      o.epilogue = chance(0.5) and chain:drop() or chain:mul(2)
      local function call() return T.gemm(a, b, o) end
      products.choose_config(o, call, not (a.layout or b.layout))
      local text = ("seed %d: %s by %s, %s"):format(seed, a.shape, b.shape, tostring(o.epilogue))
      if backend == "reference" then hold_to_glue(a, b, o, name, axis, text) end
      test.checks(call, nil, text)
    end
  end)
end

test("apply reduces too", function()
  local x = T.randn({ 3, 37, 1100 }, "f32")
  test.checks(function() return T.apply(x, T.chain():sum(-1):swiglu():logsumexp(-1):sum_squares(-2)) end)
  test.equal(T.apply(T.tensor { 1, 2, 3 }, T.chain():sum(0):drop()):get(), 6)
end)

-- Seeded random products: shapes, strides, dtypes, groups, layouts, chains and configs.
local T = require "tilua"
local test = require "tilua.test"
local arrays = require "tests.support.arrays"
local draw = require "tests.support.draw"
local oracle = require "tests.support.product_oracle"

local products = {}

---The backends that this machine runs products on: our kernels, or with no GPU the reference.
function products.backends()
  if T.device() == "cpu" then return { "reference" } end
  local x = T.ones { 8, 8 }
  local default = T.explain(function() return T.gemm(x, x) end)[1].backend
  return default == "hopper" and { "hopper", "portable" } or { "portable" }
end

function products.needs_hopper()
  test.needs_gpu()
  if products.backends()[1] ~= "hopper" then test.skip "needs the Hopper kernels" end
end

---cuBLASLt's Hopper kernels have no PTX.
function products.has_cublas() return T.device() == "gpu" and not os.getenv "CUDA_FORCE_PTX_JIT" end

function products.needs_cublas()
  test.needs_gpu()
  if not products.has_cublas() then test.skip "cuBLASLt cannot run from PTX" end
end

---Declares a test for each of those backends, and on a GPU for the reference too. `body` gets a T.gemm that uses that
---backend and gives f32 results unless told otherwise, and the backend's name.
function products.on_every_backend(name, body)
  local backends = products.backends()
  if backends[1] ~= "reference" then backends[#backends + 1] = "reference" end
  for _, backend in ipairs(backends) do
    test(("%s (%s)"):format(name, backend), function()
      body(function(a, b, o)
        o = o or {}
        o.backend, o.dtype = backend, o.dtype or not o.out and "f32" or nil
        return T.gemm(a, b, o)
      end, backend)
    end)
  end
end

---Asserts that every element of t is `value`.
function products.all_equal(t, value, label)
  t = t.values or t
  test.equal({ t:min(), t:max() }, { value, value }, label)
end

---Whole numbers from -2 to 2, whose products are exact.
function products.integers(dims, seed) return T.randint(dims, -2, 3, { seed = seed }):to "bf16" end

local function hold_to_oracle(call, what, predict)
  local wanted = predict()
  local results = { call() }
  test.equal(#results, #wanted, what)
  for i, want in ipairs(wanted) do
    test.equal(arrays.difference(results[i], want), nil, ("%s: result %d"):format(what, i))
    test.ok(not want.tensor or rawequal(results[i], want.tensor), what .. ": the tensor that was named is returned")
  end
end

---Holds `count` random products of each form to the reference, and the reference itself to the oracle.
function products.property(forms, backend, count)
  for _, form in ipairs(forms) do
    test(("%d random %s products on %s"):format(count, form, backend), function()
      if backend == "cublas" then products.needs_cublas() elseif backend ~= "reference" then test.needs_gpu() end
      local elements = 0
      for seed = 1, count do
        local most = backend ~= "reference" and 400 or seed % 10 == 0 and 80 or 24
        local call, what, predict = products.draw(seed, form, backend, most)
        if backend == "reference" then hold_to_oracle(call, what, predict) end
        local verdict = T.check(call)
        elements = elements + verdict.elements
        test.ok(verdict.ok or verdict.elements == 0 and not verdict.failed, what .. ": " .. tostring(verdict))
      end
      test.ok(elements > count, "the products were not all empty")
    end)
  end
end

local random, pick, chance, strided, thinned = math.random, draw.pick, draw.chance, draw.strided, draw.thinned

local FLOATS = { "bf16", "f16", "f32" }
local ACTIVATIONS = { "relu", "relu_sq", "gelu_tanh", "gelu_erf", "silu", "sigmoid", "tanh", "exp", "none" }
local GATES = { "glu", "swiglu", "swiglu_oai", "reglu", "geglu" }
local KINDS = { "mul", "add", "bias", "clamp", "act", "act", "gate", "keep" }

-- Each takes T.math, or the oracle's stand-in for it.
local FORMULAS = {
  function(M) return function(x, v, w) return M.where(M.lt(x, v), w * x, x - v) end end,
  function(M) return function(x, v, w) return M.erf(x) * M.sigmoid(v) / M.sqrt(1 + w ^ 2) end end,
  function(M) return function(x, v, w) return M.tanh(-x * v) + M.abs(w) end end,
}

local function size(most)
  local kind = random(20)
  if kind == 1 then return random(0, 2) end
  return kind < 9 and random(most) or kind < 15 and 8 * random(math.ceil(most / 8)) or 64 * random(math.ceil(most / 64))
end

local function joined(batch, ...)
  local dims = { unpack(batch) }
  for _, last in ipairs { ... } do dims[#dims + 1] = last end
  return dims
end

---A matrix that lines up with the running value, sparse if that is.
local function like(frame, width, dtype)
  local L = frame.layout
  if L then return T.sparse(strided({ frame.dims[1], L.nnz, L.block, L.block }, dtype), L) end
  local dims = { unpack(frame.dims) }
  dims[#dims] = width
  return strided(dims, dtype)
end

local function operand(frame, width)
  local dims, dtype = { unpack(frame.dims) }, chance(0.05) and "f64" or pick(FLOATS)
  dims[#dims] = width
  return chance(0.2) and random() * 4 - 2 or chance(0.4) and like(frame, width, dtype) or strided(thinned(dims), dtype)
end

local function destination(frame, width) return chance(0.5) and pick(FLOATS) or like(frame, width, pick(FLOATS)) end

---A method's name and its arguments, and the width that it leaves.
local function step(frame, width)
  if frame.maps and chance(0.1) then
    return { "map", pick(FORMULAS), operand(frame, width), operand(frame, width) }, width
  end
  local kind = pick(KINDS)
  if kind == "mul" then return { "mul", operand(frame, width) }, width end
  local weight, batch = pick { 1, 1, -0.5, 0, T.randn({ 1 }, pick(FLOATS)) }, chance(0.5) and frame.batch or {}
  if kind == "add" then return { "add", operand(frame, width), weight }, width end
  if kind == "bias" then return { "bias", strided(joined(batch, width), pick(FLOATS)) }, width end
  if kind == "clamp" then
    local low, high = -random(), 2 * random()
    return { "clamp", low < -0.5 and -high or low, high }, width
  end
  if kind == "keep" then return { "keep", destination(frame, width) }, width end
  if kind == "gate" and frame.gates and width % 2 == 0 then
    return chance(0.1) and { "swiglu_oai", 2 * random() } or { "act", pick(GATES) }, width / 2
  end
  return { "act", pick(ACTIVATIONS) }, width
end

function products.chain_of(steps)
  local chain = T.chain()
  for _, each in ipairs(steps) do
    local name, first = each[1], each[2]
    chain = chain[name](chain, name == "map" and first(T.math) or first, unpack(each, 3))
  end
  return chain
end

---Returns the chain's steps.
local function add_chain(o, frame)
  local steps, width = {}, frame.dims[#frame.dims]
  for i = 1, pick { 0, 0, 1, 2, 3, 6, 12 } do steps[i], width = step(frame, width) end
  if chance(0.15) then
    local gated, dtype = frame.gates and chance(0.5), pick(FLOATS)
    local pre, name = like(frame, gated and 2 * width or width, dtype), pick(gated and GATES or ACTIVATIONS)
    steps[#steps + 1] = { "dact", name, pre, chance(0.5) and destination(frame, width) or nil }
    width, o.dtype = gated and 2 * width or width, dtype
  end
  o.epilogue = products.chain_of(steps)
  if chance(0.4) then
    o.dtype, o.out, o.accumulate = nil, like(frame, width, pick(FLOATS)), frame.accumulates and chance(0.3) or nil
  elseif chance(0.3) then
    o.dtype = pick(FLOATS)
  end
  return steps
end

local function batch_of() return pick { {}, {}, {}, { 3 }, { 2, 3 }, { 2, 1, 3 }, { 2, 2, 2 } } end

local function broadcast(batch)
  local some = { unpack(batch) }
  for axis = 1, #some do some[axis] = chance(0.3) and 1 or some[axis] end
  return some
end

function products.offsets(groups, total)
  local list = { 0 }
  for g = 2, groups do list[g] = chance(0.2) and list[g - 1] or random(list[g - 1], total) end
  list[groups + 1] = total
  return list
end

local function as_positions(list) return chance(0.5) and list or T.tensor(list, pick { "i32", "i64" }) end

local function gather(o, count)
  if not chance(0.4) then return count end
  local lines, list = random(200), {}
  for i = 1, count do list[i] = random(0, lines - 1) end
  o.gather = as_positions(list)
  return lines
end

local function order(o, count)
  local list = {}
  for i = 1, count do table.insert(list, random(i), i - 1) end
  o.batch_order = chance(0.3) and as_positions(list) or nil
end

local function layout(rows, cols, block, heads)
  local density, full_row = pick { 0, 0.1, 0.4, 1 }, random(0, 6)
  return T.layout.from_function { rows = rows, cols = cols, block = block, heads = heads,
    keep = function(_, r) return r == full_row or chance(density) end }
end

local function sparse_operand(rows, cols, block, batch, dtype, scale)
  local turned = chance(0.5)
  local L = layout(turned and cols or rows, turned and rows or cols, block, chance(0.3) and 1 or batch[2])
  local s = T.sparse(strided({ chance(0.3) and 1 or batch[1], L.nnz, block, block }, dtype, scale), L)
  return turned and s:t() or s
end

---Each returns a, b and the frame, and may add to the options.
local FORMS = {}

function FORMS.dense(o, m, n, k, dtype, scale)
  local batch = batch_of()
  local count = 1
  for _, each in ipairs(batch) do count = count * each end
  order(o, count)
  local full_a = chance(0.5)
  return strided(joined(full_a and batch or broadcast(batch), gather(o, m), k), dtype),
    strided(joined(full_a and thinned(batch) or batch, k, n), dtype, scale),
    { dims = joined(batch, m, n), batch = batch }
end

function FORMS.m_groups(o, m, n, k, dtype, scale)
  local groups = random(6)
  o.m_offsets = as_positions(products.offsets(groups, m))
  order(o, groups)
  return strided({ gather(o, m), k }, dtype), strided({ groups, k, n }, dtype, scale),
    { dims = { m, n }, batch = { groups } }
end

function FORMS.k_groups(o, m, n, k, dtype, scale)
  local groups = random(5)
  o.k_offsets = as_positions(products.offsets(groups, k))
  order(o, groups)
  return strided({ m, gather(o, k) }, dtype), strided({ k, n }, dtype, scale),
    { dims = { groups, m, n }, batch = { groups } }
end

function FORMS.symmetric(_, m, _, k, dtype, scale)
  local batch = batch_of()
  return strided(joined(batch, m, k), dtype), strided(joined(broadcast(batch), k, m), dtype, scale),
    { dims = joined(batch, m, m), batch = batch, gates = false, accumulates = false }
end

local function sparse_sizes(...)
  local block, sizes = pick { 16, 32, 64, 128 }, { ... }
  for i, each in ipairs(sizes) do sizes[i] = block * math.max(math.ceil(each / block), 1) end
  return block, { random(2), random(3) }, unpack(sizes)
end

function FORMS.sdd(o, m, n, k, dtype, scale)
  local block, batch, rows, cols = sparse_sizes(m, n)
  o.layout = layout(rows, cols, block, batch[2])
  return strided(joined(batch, rows, k), dtype), strided(joined(thinned(batch), k, cols), dtype, scale),
    { dims = joined(batch, rows, cols), batch = batch, gates = false, layout = o.layout }
end

function FORMS.dsd(_, m, n, k, dtype, scale)
  local block, batch, rows, depth = sparse_sizes(m, k)
  return sparse_operand(rows, depth, block, batch, dtype, scale), strided(joined(batch, depth, n), dtype),
    { dims = joined(batch, rows, n), batch = batch }
end

function FORMS.dds(_, m, n, k, dtype, scale)
  local block, batch, cols, depth = sparse_sizes(n, k)
  return strided(joined(batch, m, depth), dtype), sparse_operand(depth, cols, block, batch, dtype, scale),
    { dims = joined(batch, m, cols), batch = batch }
end

---From all that the Hopper kernels have, where the tuner lists only what may be fast. Some products refuse it.
local function any_hopper_config(may_split)
  local rows, pingpong, grain = pick { 64, 64, 128, 192 }, chance(0.5), pick { 8, 8, 16, 64 }
  local down = chance(0.5) and 0 or random(0, 3)
  return {
    tile_m = pingpong and rows or 2 * rows, pingpong = pingpong, swap_ab = chance(0.25), light = chance(0.5),
    tile_n = grain * math.ceil(random(rows == 192 and 72 or 8, 320 - rows) / grain),
    cluster_m = 2 ^ down, cluster_n = 2 ^ (chance(0.5) and 0 or random(0, 3 - down)),
    split_k = may_split and chance(0.5) and random(2, 9) or 1, merge = pick { "pass", "cluster", "grid" },
    scheduler = pick { "static", "dynamic", "none" }, swizzle = pick { 1, 2, 3, 8 }, peel = chance(0.5),
  }
end

local function takes_any_hopper_config(o, call, may_split)
  for _ = 1, 20 do
    o.config = any_hopper_config(may_split)
    local legal, why = pcall(call)
    if legal then return true end
    assert(tostring(why):find "the config is illegal", why)
  end
  o.config = nil
  return false
end

---Any listed config, with any scheduler and swizzle, and now and then a split; or on hopper, one that is not listed.
function products.choose_config(o, call, may_split)
  if o.backend == "hopper" and chance(0.5) and takes_any_hopper_config(o, call, may_split) then return end
  local listed = T.configs(call)
  if #listed == 0 or chance(0.1) then return end
  o.config = pick(listed)
  if o.backend == "cublas" then return end
  o.config.scheduler, o.config.swizzle = pick { "static", "dynamic", "none" }, pick { 1, 2, 3, 8 }
  if may_split and chance(0.25) then
    o.config.split_k, o.config.merge = random(2, 5), pick { "pass", "cluster", "grid" }
  end
end

local function described(form, a, b, o)
  local function text(x) return ("%s %s %s"):format(x.dtype, x.shape, x.strides or x.layout.block) end
  local parts = { form, text(a), text(b), tostring(o.epilogue), o.out and "out " .. text(o.out) or o.dtype }
  for _, name in ipairs { "accumulate", "gather", "batch_order", "precision", "batch_invariant" } do
    parts[#parts + 1] = o[name] and name or nil
  end
  for field, value in pairs(o.config or {}) do parts[#parts + 1] = ("%s=%s"):format(field, value) end
  return table.concat(parts, "; ")
end

---A function that runs one random product, what it is, and a function that asks the oracle. `most` bounds the sizes.
function products.draw(seed, form, backend, most)
  math.randomseed(seed)
  T.seed(seed)
  local o = { backend = backend }
  local takes_f32 = backend ~= "hopper" or form == "dense" or form == "m_groups" or form == "symmetric"
  local dtype = pick(takes_f32 and FLOATS or { "bf16", "f16" })
  if backend == "reference" and chance(0.3) then dtype = "f64" end
  local m, n, k = size(most), size(most), size(chance(0.15) and 8 * most or most)
  local a, b, frame = FORMS[form](o, m, n, k, dtype, math.max(k, 1) ^ -0.5)
  frame.gates, frame.accumulates = frame.gates == nil, frame.accumulates == nil
  frame.maps = backend == "reference" -- any other would compile a kernel for each
  o.precision = dtype == "f32" and chance(0.4) and "tf32" or nil
  local gathers = backend ~= "cublas" and (backend ~= "hopper" or dtype ~= "f32")
  if o.gather and not gathers then return products.draw(seed + 7919, form, backend, most) end
  local steps = add_chain(o, frame)
  o.batch_invariant = backend ~= "cublas" and form ~= "symmetric" and chance(0.1) or nil
  local function call() return (form == "symmetric" and T.gemm_symmetric or T.gemm)(a, b, o) end
  products.choose_config(o, call, not (o.layout or a.layout or b.layout or o.batch_invariant))
  local function predict() return oracle(a, b, o, steps, form == "symmetric") end
  return call, ("seed %d: %s"):format(seed, described(form, a, b, o)), predict
end

return products

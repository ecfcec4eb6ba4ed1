-- Seeded random calls of attention, which cross its options with each other.
local T = require "tilua"
local test = require "tilua.test"
local draw = require "tests.support.draw"
local products = require "tests.support.products"

local random, pick, chance, strided = math.random, draw.pick, draw.chance, draw.strided

local attentions = { FORMS = { "dense", "packed", "paged", "layout", "indices", "decoding" } }

---Declares a test for each backend that runs here. `body` is called under it.
function attentions.on_every_backend(name, body)
  local backends = products.backends()
  if backends[1] ~= "reference" then backends[#backends + 1] = "reference" end
  for _, backend in ipairs(backends) do
    test(("%s (%s)"):format(name, backend), function() T.with({ backend = backend }, function() body(backend) end) end)
  end
end

local FLOATS = { "bf16", "f16", "f32" }
local WIDTHS = { 5, 16, 40, 64, 64, 64, 72, 80, 96, 128, 128, 128, 136, 192, 200, 256 }
local ACTIVATIONS = { "relu", "relu_sq", "gelu_tanh", "gelu_erf", "silu", "sigmoid", "tanh" }

local FORMULAS = {
  function(M) return function(x, v, w) return M.where(M.lt(v, w), -math.huge, x * M.sigmoid(x)) end end,
  function(M) return function(x, v, w) return M.erf(x) * M.tanh(v) - x / M.sqrt(1 + w ^ 2 + x ^ 2) end end,
}

local function length(most)
  return chance(0.03) and 0 or chance(0.2) and random(3) or chance(0.3) and 64 * random(math.ceil(most / 64))
    or random(most)
end

local function positions(list) return chance(0.5) and list or T.tensor(list, pick { "i32", "i64" }) end

local function offsets(count, most)
  local list = { 0 }
  for i = 1, count do list[i + 1] = list[i] + (chance(0.15) and 0 or length(most)) end
  return list
end

local function shuffled(count)
  local list = {}
  for i = 1, count do
    local place = random(i)
    list[i], list[place] = list[place], i - 1
    list[i] = list[i] or i - 1
  end
  return list
end

local function poison(t, ...)
  local part = t:slice(...)
  part:copy(T.full(part.shape, 0 / 0, t.dtype))
end

---An operand as tensors store it, or with its heads side by side in each row.
local function operand(dims, dtype)
  if #dims == 4 and chance(0.4) then
    return T.randn({ dims[1], dims[3], dims[2], dims[4] }, dtype):permute(0, 2, 1, 3)
  end
  return chance(0.6) and T.randn(dims, dtype) or strided(dims, dtype)
end

---Each fills in the sizes of `c`, and its options.
local FORMS = {}

function FORMS.dense(c, o)
  if not chance(0.3) then return end
  c.lengths = {}
  for b = 1, c.batch do c.lengths[b] = random(0, c.keys) end
  o.kv_lengths = positions(c.lengths)
end

function FORMS.packed(c, o)
  local count = random(5)
  local queries = offsets(count, c.most)
  local keys = chance(0.5) and offsets(count, c.most)
  c.queries, c.keys = queries[count + 1], (keys or queries)[count + 1]
  o.q_offsets, o.kv_offsets = positions(queries), keys and positions(keys) or nil
end

function FORMS.paged(c, o)
  c.page = pick { 16, 16, 32, 48, 64, 128, 256 }
  local each = math.max(math.ceil(c.keys / c.page), 1)
  local order, rows = shuffled(c.batch * each), {}
  c.keys, c.pool, c.lengths = each * c.page, #order, {}
  for b = 1, c.batch do
    c.lengths[b], rows[b] = random(0, c.keys), {}
    for i = 1, each do rows[b][i] = (i - 1) * c.page < c.lengths[b] and table.remove(order) or pick { -7, 1e6 } end
  end
  c.pages, o.pages, o.kv_lengths = rows, T.tensor(rows, "i32"), positions(c.lengths)
end

---Mostly what the decoding kernels take: few queries, no chain, and at times more keys than a warp looks up at once.
function FORMS.decoding(c, o)
  c.queries = pick { 1, 1, 1, 2, 3, 4 }
  c.heads = c.key_heads * random(c.most < 64 and 2 or math.floor(16 / c.queries))
  if c.most >= 64 then
    c.width = pick { 8, 40, 64, 64, 96, 128, 128 }
    c.value_width = chance(0.7) and c.width or pick { 16, 64, 72, 128 }
    c.keys = chance(0.3) and random(5000) or c.keys
  end
  c.is_plain = true
  pick { FORMS.dense, FORMS.paged }(c, o)
end

local function cut_into_blocks(c)
  c.queries, c.keys = math.max(c.queries, 1), math.max(c.keys, 1)
  local block = c.most < 64 and 16 or pick { 16, 32, 64, 128 }
  return block, math.ceil(c.queries / block), math.ceil(c.keys / block)
end

function FORMS.layout(c, o)
  local block, rows, cols = cut_into_blocks(c)
  o.layout = T.layout.random { rows = rows * block, cols = cols * block, block = block, heads = pick { 1, c.heads },
    density = pick { 0.2, 0.5, 0.9 }, seed = random(1000) }
  FORMS.dense(c, o)
end

function FORMS.indices(c, o)
  local block, rows, cols = cut_into_blocks(c)
  local dims, flat = { pick { 1, c.batch }, pick { 1, c.key_heads, c.heads }, rows, random(cols) }, {}
  for row = 1, dims[1] * dims[2] * rows do
    flat[row] = { unpack(shuffled(cols), 1, dims[4]) }
    if chance(0.3) then flat[row][random(dims[4])] = -1 end
  end
  o.block_indices, o.block = T.tensor(flat, "i32"):reshape(dims), block
  FORMS.dense(c, o)
end

local function score_operand(c, o)
  if chance(0.3) then return T.position(pick { 0, 1, 2, 3, -1, -2 }), 1 / c.most end
  local dims = draw.thinned(o.q_offsets and { c.heads, 1, 1 } or { c.batch, c.heads, c.queries, c.keys })
  return strided(dims, chance(0.1) and "f64" or pick(FLOATS)), 1
end

local function score_steps(c, o)
  if chance(0.25) then return { { "mul", pick { 0.5, 0.02 } }, { "act", "tanh" }, { "mul", pick { 2, 50 } } } end
  local steps = {}
  for _ = 1, random(3) do
    local kind = pick { "mul", "add", "add", "scalar", "clamp", "act", c.maps and "map" or nil }
    local v, weight = score_operand(c, o)
    local w = chance(0.2) and T.full({ 1 }, weight, pick(FLOATS)) or weight * pick { 1, -0.5, 0 }
    steps[#steps + 1] = kind == "add" and { "add", v, w }
      or kind == "mul" and { "mul", v } or kind == "scalar" and { "add", 0.75, 1 }
      or kind == "clamp" and { "clamp", -random(), 2 * random() }
      or kind == "act" and { "act", pick(ACTIVATIONS) } or { "map", pick(FORMULAS), v, (score_operand(c, o)) }
    if kind == "mul" then steps[#steps + 1] = { "mul", weight } end
  end
  return steps
end

local function add_rules(c, o)
  o.causal = chance(0.5) and pick { true, "bottom_right", "top_left" } or nil
  o.window = chance(0.3) and { pick { 0, random(c.most), math.huge }, pick { 0, random(c.most), math.huge } } or nil
  o.scale = chance(0.2) and pick { 0.3, 0.02, 0, -0.1 } or nil
  o.sinks = chance(0.25) and strided({ c.heads }, pick(FLOATS)) or nil
  o.deterministic = pick { true, false }
  c.steps = not c.is_plain and chance(0.35) and score_steps(c, o) or {}
  o.score = c.steps[1] and products.chain_of(c.steps)
end

local function make_operands(c, o)
  local function dims(batch, heads, rows, width)
    return o.q_offsets and { rows, heads, width } or { batch, heads, rows, width }
  end
  c.q = operand(dims(c.batch, c.heads, c.queries, c.width), c.dtype)
  c.dout = operand(dims(c.batch, c.heads, c.queries, c.value_width), c.dtype)
  for name, width in pairs { k = c.width, v = c.value_width } do
    c[name] = dims(c.pool or c.batch, c.key_heads, c.page or c.keys, width)
  end
  c.k, c.v = operand(c.k, c.dtype), operand(c.v, c.dtype)
  for b, keys in ipairs(c.lengths or {}) do
    local entry = not c.page and b - 1 or keys % c.page > 0 and c.pages[b][math.ceil(keys / c.page)]
    for _, t in ipairs(entry and { c.k, c.v } or {}) do
      poison(t, { entry, entry + 1 }, {}, { c.page and keys % c.page or keys, t.shape[3] })
    end
  end
end

---Gives q, k, v, dout, the options `o`, the chain's `steps`, and a `text` that says what it is. The reference gets
---small ones, which may have maps.
function attentions.draw(seed, form, backend)
  math.randomseed(seed)
  T.seed(seed)
  local small, o = backend == "reference", { backend = backend }
  local c = { most = small and 36 or test.small and 200 or 500,
    maps = small, batch = random(3), key_heads = random(2), o = o }
  c.heads, c.queries, c.keys = c.key_heads * pick { 1, 1, 2, 3, small and 2 or 8 }, length(c.most), length(c.most)
  c.dtype = pick { "bf16", "bf16", "f16", backend == "portable" and "f32" or small and "f64" or "bf16" }
  c.width = small and random(0, 6) or pick(WIDTHS)
  c.value_width = chance(0.7) and c.width or small and random(0, 6) or pick(WIDTHS)
  FORMS[form](c, o)
  add_rules(c, o)
  make_operands(c, o)
  if not small and chance(0.5) then
    o.config = { tile_m = chance(c.is_plain and 0.1 or 0.5) and 2 ^ random(0, 6) or nil,
      split = pick { 1, 2, 3, 7 }, key_split = pick { 1, 2, 5 } }
  end
  local named = {}
  for name, value in pairs(o) do
    named[#named + 1] = name .. (type(value) ~= "table" and " " .. tostring(value) or "")
  end
  table.sort(named)
  c.text = ("%s %d: %s q (%s), v (%s); %s; %s"):format(form, seed, c.dtype, table.concat({ unpack(c.q.shape) }, ", "),
    table.concat({ unpack(c.v.shape) }, ", "), table.concat(named, ", "), tostring(o.score))
  return c
end

return attentions

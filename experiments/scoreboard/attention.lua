-- The scoreboard's rows about attention. Shapes are B x H x S x D. Nothing here is tuned.
local T = require "tilua"

local DETERMINISM = 1.25 -- how much slower than its bar a gradient may be whose bits never vary

local rows = {}

---@alias Attention { [1]: Tensor, [2]: Tensor, [3]: Tensor, [4]: table } q, k, v and the options

---@param size integer[]
---@param quick boolean
---@param o? table
---@return Attention
local function square(size, quick, o)
  size = quick and { 1, 2, 32, 8 } or size
  return { T.randn(size), T.randn(size), T.randn(size), o or {} }
end

---@param call Attention
---@return function
local function forward(call) return function() return T.attention(unpack(call)) end end

---@param call Attention
---@return function
local function backward(call)
  local q, k, v, o = unpack(call)
  local dout, out, lse = T.randn(q.shape), T.attention(q, k, v, o)
  return function() return T.attention_backward(dout, q, k, v, out, lse, o) end
end

---@param name string
---@param us number
---@param backward_us? number
---@param call fun(quick: boolean): Attention
local function add(name, us, backward_us, call)
  local function row(label, bar, way, deterministic)
    rows[#rows + 1] = { name = label .. name, us = bar, untuned_only = true, case = function(quick)
      local made = call(quick)
      made[4].deterministic = deterministic
      return { ours = way(made) }
    end }
  end
  row("attention ", us, forward)
  if not backward_us then return end
  row("attention_backward ", DETERMINISM * backward_us, backward)
  row("attention_backward, in any order, ", backward_us, backward, false)
end

---@param size integer[]
---@param causal boolean
---@param us number
---@param backward_us? number
local function add_dense(size, causal, us, backward_us)
  local name = table.concat(size, "x") .. (causal and ", causal" or "")
  add(name, us, backward_us, function(quick) return square(size, quick, { causal = causal }) end)
end

local USUAL, LONG = { 2, 16, 8192, 128 }, { 1, 16, 16384, 128 }

add_dense(USUAL, false, 1525, 4275)
add_dense(USUAL, true, 825, 2340)
add_dense({ 2, 32, 8192, 64 }, false, 1930, 4970)
add_dense({ 2, 32, 8192, 64 }, true, 1055, 2640)
add_dense({ 16, 16, 1024, 128 }, false, 240)
add_dense({ 16, 16, 1024, 128 }, true, 165)
add_dense({ 2, 8, 8192, 256 }, true, 880)

add("1x16x8192x128, longformer", 140, 420, function(quick)
  local L = T.layout.longformer { seq = quick and 32 or 8192, block = quick and 16 or 128,
    window_blocks = quick and 1 or 5 }
  return square({ 1, 16, 8192, 128 }, quick, { layout = L })
end)

---@param quick boolean
---@return Layout
local function tenth(quick)
  local size = quick and 32 or LONG[3]
  return T.layout.random { rows = size, cols = size, block = quick and 16 or 128, heads = quick and 2 or LONG[2],
    density = quick and 0.75 or 0.1, seed = 1 }
end

---@param L Layout
---@return Tensor
local function indices_of(L)
  local lists, longest = {}, 0
  for head = 0, L.heads - 1 do
    for _, line in ipairs(L:strings(head)) do
      local list = {}
      for place in line:gmatch "()1" do list[#list + 1] = place - 1 end
      lists[#lists + 1], longest = list, math.max(longest, #list)
    end
  end
  for _, list in ipairs(lists) do
    for i = #list + 1, longest do list[i] = -1 end
  end
  return T.tensor(lists, "i32"):reshape { 1, L.heads, #lists / L.heads, longest }
end

add("1x16x16384x128, a layout of 10%", 420, nil, function(quick)
  return square(LONG, quick, { layout = tenth(quick) })
end)
add("1x16x16384x128, block_indices of 10%", 420, nil, function(quick)
  local L = tenth(quick)
  return square(LONG, quick, { block_indices = indices_of(L), block = L.block })
end)
add("1x16x16384x128, a window of 1024", 270, nil, function(quick)
  return square(LONG, quick, { window = { 1023, 0 } })
end)

---One query a sequence, with 32 heads on 8.
---@param batch integer
---@param keys integer
---@param quick boolean
---@param page? integer
---@return Attention
local function decoding(batch, keys, quick, page)
  if quick then batch, keys = 2, 32 end
  local cache = page and { batch * keys / page, 8, page, 128 } or { batch, 8, keys, 128 }
  local order = {}
  for i = 1, page and cache[1] or 0 do order[i] = i * 7919 % cache[1] end
  local o = page and { pages = T.tensor(order, "i32"):reshape { batch, keys / page },
    kv_lengths = T.full({ batch }, keys, "i32") }
  return { T.randn { batch, 32, 1, 128 }, T.randn(cache), T.randn(cache), o or {} }
end

---@param name string
---@param slower number how much longer than the peer ours may take
---@param ours fun(quick: boolean): Attention
---@param peer fun(quick: boolean): Attention
local function add_against(name, slower, ours, peer)
  rows[#rows + 1] = { name = "attention " .. name, ratio = 1 / slower, untuned_only = true,
    case = function(quick) return { ours = forward(ours(quick)), peer = forward(peer(quick)) } end }
end

for _, case in ipairs { { 16, 8192, 186 }, { 1, 65536, 98 } } do
  local name, batch, keys = ("decoding %d x %d keys"):format(unpack(case)), unpack(case)
  local function whole(quick) return decoding(batch, keys, quick) end
  local function paged(quick) return decoding(batch, keys, quick, 16) end
  add(name, case[3], nil, whole)
  add_against(name .. ", pages of 16 against none", 1.05, paged, whole)
end

local function causal(quick) return square(USUAL, quick, { causal = true }) end

add_against("with a soft cap against none", 1.15, function(quick)
  return square(USUAL, quick, { causal = true, score = T.chain():mul(1 / 50):tanh():mul(50) })
end, causal)

---Checks ours, and times it beside any others.
---@param variants table<string, function>
---@param quick boolean
---@return table<string, Timing>?
local function timed(variants, quick)
  T.assert_check(variants.ours)
  return not quick and T.bench(variants, { samples = 11 }) or nil
end

---@param quick boolean
---@return number?
local function packed_against_causal(quick)
  local offsets = { 0 }
  for i, length in ipairs(quick and { 3, 20 } or { 100, 8192, 1500, 4000, 300, 6000, 2500, 700 }) do
    offsets[i + 1] = offsets[i] + length
  end
  local size = { offsets[#offsets], USUAL[2], quick and 8 or USUAL[4] }
  local packed = { T.randn(size), T.randn(size), T.randn(size), { causal = true, q_offsets = offsets } }
  local times = timed({ ours = forward(packed), peer = forward(causal(quick)) }, quick)
  return times and times.ours.tflops / times.peer.tflops
end

rows[#rows + 1] = { name = "attention, packed against causal, by TFLOP/s", least = 0.9, unit = "x",
  measure = packed_against_causal }

rows[#rows + 1] = { name = "attention, portable backend", least = 250, unit = "TFLOP/s", measure = function(quick)
  local call = square(USUAL, quick, { backend = T.device() == "gpu" and "portable" or nil })
  local times = timed({ ours = forward(call) }, quick)
  return times and times.ours.tflops
end }

return rows

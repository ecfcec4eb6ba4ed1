-- What docs/reference/attention.md says that attention and its gradient return, in plain Lua, one query at a time.
-- `steps` is the score chain: each a method's name and its arguments. Slopes are taken by differences.
local arrays = require "tests.support.arrays"
local chain_oracle = require "tests.support.chain_oracle"

local oracle = {}

local HIDDEN = -math.huge

local function list(positions) return positions and (positions.shape and positions:table() or positions) end

---The index of the element at these positions, where the array is broadcast.
local function index_of(array, at)
  local index, rank = 0, #array.shape
  for axis, size in ipairs(array.shape) do index = index * size + (size > 1 and at[#at - rank + axis] or 0) end
  return index + 1
end

local function operand_of(v)
  if type(v) == "table" and not v.shape then return function(at) return at[v.axis % 4 + 1] end end
  local array = arrays.read(v)
  return function(at) return array.values[index_of(array, at)] end
end

local function step_function(step)
  local name, first, second = unpack(step)
  if name == "clamp" then return function(x) return math.max(first, math.min(x, second)) end end
  if name == "act" then return function(x) return (chain_oracle.ACTIVATIONS[first](x)) end end
  if name == "map" then
    local f, v, w = first(chain_oracle.math), operand_of(second), operand_of(step[4])
    return function(x, at) return f(x, v(at), w(at)) end
  end
  local v, w = operand_of(first), second and arrays.read(second).values[1]
  return function(x, at) return name == "mul" and x * v(at) or w == 0 and x or x + w * v(at) end
end

local function chain_function(steps)
  local functions = {}
  for i, step in ipairs(steps) do functions[i] = step_function(step) end
  return function(x, at)
    for _, f in ipairs(functions) do x = f(x, at) end
    return x
  end
end

---Each sequence's lengths, and the positions in q and in k, but for the last, of its rows.
local function sequences_of(q, k, o)
  local found, q_offsets, lengths, pages = {}, list(o.q_offsets), list(o.kv_lengths), list(o.pages)
  local kv_offsets = list(o.kv_offsets) or q_offsets
  for b = 1, q_offsets and #q_offsets - 1 or q.shape[1] do
    found[b] = q_offsets and {
      queries = q_offsets[b + 1] - q_offsets[b], keys = kv_offsets[b + 1] - kv_offsets[b],
      query = function(h, i) return { q_offsets[b] + i, h } end,
      key = function(h, j) return { kv_offsets[b] + j, h } end,
    } or {
      queries = q.shape[3], keys = lengths and lengths[b] or k.shape[3],
      query = function(h, i) return { b - 1, h, i } end,
      key = function(h, j)
        return pages and { pages[b][math.floor(j / k.shape[3]) + 1], h, j % k.shape[3] } or { b - 1, h, j }
      end,
    }
  end
  return found
end

local function block_rule(o, heads)
  local indices, L = list(o.block_indices), o.layout
  return function(b, h, i, j)
    local size = L and L.block or o.block or 1
    local row, column = math.floor(i / size) + 1, math.floor(j / size)
    if L then return L:strings(L.heads > 1 and h or 0)[row]:sub(column + 1, column + 1) == "1" end
    if not indices then return true end
    local of_batch = indices[#indices > 1 and b + 1 or 1]
    for _, listed in ipairs(of_batch[math.floor(h * #of_batch / heads) + 1][row]) do
      if listed == column then return true end
    end
    return false
  end
end

local function in_window(o, sequence, i, j)
  local d, window = o.causal == "top_left" and i or i + sequence.keys - sequence.queries, o.window
  return not (o.causal and j > d) and (not window or d - window[1] <= j and j <= d + window[2])
end

---The index before the first of the row at these positions.
local function row_at(array, at)
  local index = 0
  for axis = 1, #at do index = index * array.shape[axis] + at[axis] end
  return index * array.shape[#array.shape]
end

local function dot(a, first, b, second)
  local sum = 0
  for c = 1, a.shape[#a.shape] do sum = sum + a.values[first + c] * b.values[second + c] end
  return sum
end

local function add_row(to, first, weight, from, second)
  for c = 1, to.shape[#to.shape] do to.values[first + c] = to.values[first + c] + weight * from.values[second + c] end
end

---Calls visit(query's positions, head, its index in the lse, visible keys), where each key has its positions,
---its score, and that score's slope by the product.
local function each_query(q, k, o, steps, visit)
  local heads, scale, score_of = q.shape[2], o.scale or math.max(q.shape[#q.shape], 1) ^ -0.5, chain_function(steps)
  local in_block = block_rule(o, heads)
  for b, sequence in ipairs(sequences_of(q, k, o)) do
    for h = 0, heads - 1 do
      for i = 0, sequence.queries - 1 do
        local query, keys = sequence.query(h, i), {}
        for j = 0, sequence.keys - 1 do
          local key, at = sequence.key(math.floor(h * k.shape[2] / heads), j), { b - 1, h, i, j }
          local x = in_window(o, sequence, i, j) and in_block(unpack(at))
            and scale * dot(q, row_at(q, query), k, row_at(k, key))
          local score = x and score_of(x, at) or HIDDEN
          local slope = score ~= HIDDEN and scale * (score_of(x + 2 ^ -24, at) - score_of(x - 2 ^ -24, at)) * 2 ^ 23
          keys[#keys + 1] = slope and { at = key, score = score, slope = slope } or nil
        end
        visit(query, h, 1 + (o.q_offsets and h * q.shape[1] + query[1] or ((b - 1) * heads + h) * q.shape[3] + i), keys)
      end
    end
  end
end

local function zeros(shape, dtype)
  local array = arrays.generate(shape, function() return 0 end)
  array.dtype = dtype
  return array
end

local function dtype_of_sums(dtype) return dtype == "f64" and "f64" or "f32" end

---@return table out, table lse
function oracle.forward(q, k, v, o, steps)
  local dtype, sinks, shape = q.dtype, list(o.sinks), { unpack(q.shape) }
  q, k, v, shape[#shape] = arrays.read(q), arrays.read(k), arrays.read(v), v.shape[#shape]
  local out = zeros(shape, dtype)
  local lse = zeros(o.q_offsets and { shape[2], shape[1] } or { unpack(shape, 1, 3) }, dtype_of_sums(dtype))
  each_query(q, k, o, steps, function(query, head, index, keys)
    local sink = sinks and sinks[head + 1] or HIDDEN
    local top = sink
    for _, key in ipairs(keys) do top = math.max(top, key.score) end
    local sum = sink == HIDDEN and 0 or math.exp(sink - top)
    for _, key in ipairs(keys) do sum = sum + math.exp(key.score - top) end
    for _, key in ipairs(keys) do
      add_row(out, row_at(out, query), math.exp(key.score - top) / sum, v, row_at(v, key.at))
    end
    lse.values[index] = top + math.log(sum)
  end)
  return out, lse
end

---@return table dq, table dk, table dv, table? dsinks
function oracle.backward(dout, q, k, v, out, lse, o, steps)
  local sinks, dq, dk, dv = list(o.sinks), zeros(q.shape, q.dtype), zeros(k.shape, q.dtype), zeros(v.shape, q.dtype)
  local dsinks = sinks and zeros({ #sinks }, dtype_of_sums(q.dtype))
  dout, q, k, v = arrays.read(dout), arrays.read(q), arrays.read(k), arrays.read(v)
  out, lse = arrays.read(out), arrays.read(lse).values
  each_query(q, k, o, steps, function(query, head, index, keys)
    local row = row_at(dout, query)
    local delta = dot(dout, row, out, row)
    if sinks then dsinks.values[head + 1] = dsinks.values[head + 1] - math.exp(sinks[head + 1] - lse[index]) * delta end
    for _, key in ipairs(keys) do
      local p = math.exp(key.score - lse[index])
      local gradient = p * (dot(dout, row, v, row_at(v, key.at)) - delta) * key.slope
      add_row(dq, row_at(q, query), gradient, k, row_at(k, key.at))
      add_row(dk, row_at(k, key.at), gradient, q, row_at(q, query))
      add_row(dv, row_at(v, key.at), p, dout, row)
    end
  end)
  return dq, dk, dv, dsinks
end

return oracle

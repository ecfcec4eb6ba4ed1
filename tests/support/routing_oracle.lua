-- topk, route, take, index_copy, index_add and rope in plain Lua. Each gives a list of arrays.
local arrays = require "tests.support.arrays"

local oracle = {}

local function empty(shape, dtype) return { shape = shape, dtype = dtype, values = {} } end

local function result_dtype(x, o) return o.out and o.out.dtype or o.dtype or x.dtype end

local function row_size(t) return arrays.count { unpack(t.shape, 2) } end

function oracle.topk(x, k)
  local all, shape = arrays.read(x).values, { unpack(x.shape) }
  local width = table.remove(shape)
  local rows = arrays.count(shape)
  shape[#shape + 1] = k
  local values, positions = empty(shape, x.dtype), empty(shape, "i32")
  for row = 0, rows - 1 do
    local order = {}
    for j = 1, width do
      local value = all[row * width + j]
      order[j] = { value ~= value and 1 or 0, value ~= value and 0 or value, j - 1, value }
    end
    table.sort(order, function(a, b)
      if a[1] ~= b[1] then return a[1] > b[1] end
      if a[2] ~= b[2] then return a[2] > b[2] end
      return a[3] < b[3]
    end)
    for i = 1, k do positions.values[row * k + i], values.values[row * k + i] = unpack(order[i], 3) end
  end
  return { values, positions }
end

function oracle.route(experts, count)
  local chosen, k, buckets = arrays.read(experts).values, experts.shape[2], {}
  local offsets, gather, slots = empty({ count + 1 }, "i32"), empty({ #chosen }, "i32"), empty(experts.shape, "i32")
  for pair, expert in ipairs(chosen) do
    buckets[expert] = buckets[expert] or {}
    table.insert(buckets[expert], pair)
  end
  for expert = 0, count do
    offsets.values[expert + 1] = #gather.values
    for _, pair in ipairs(buckets[expert] or {}) do
      slots.values[pair] = #gather.values
      table.insert(gather.values, math.floor((pair - 1) / k))
    end
  end
  return { offsets, gather, slots }
end

function oracle.take(x, positions, o)
  local source, places, size = arrays.read(x).values, arrays.read(positions), row_size(x)
  local weights = o.weights and arrays.read(o.weights).values
  local shape = places.shape
  local terms = weights and table.remove(shape) or 1
  for axis = 2, #x.shape do shape[#shape + 1] = x.shape[axis] end
  local result = arrays.generate(shape, function(index)
    local row, column, sum = math.floor((index - 1) / size), (index - 1) % size + 1, 0
    for i = row * terms + 1, (row + 1) * terms do
      sum = sum + (weights and weights[i] or 1) * source[places.values[i] * size + column]
    end
    return sum
  end)
  result.dtype = result_dtype(x, o)
  return { result }
end

---`kept` is 1 to add and 0 to replace.
function oracle.scatter(out, positions, src, kept)
  local result, source, size = arrays.read(out), arrays.read(src).values, row_size(out)
  for i, row in ipairs(arrays.read(positions).values) do
    for j = 1, size do
      result.values[row * size + j] = kept * result.values[row * size + j] + source[(i - 1) * size + j]
    end
  end
  result.dtype = out.dtype
  return { result }
end

-- A pair is a complex number, which is multiplied by cos + i sin, or by its conjugate.
function oracle.rope(x, cos, sin, o)
  local result, real, imaginary = arrays.read(x), arrays.read(cos).values, arrays.read(sin).values
  local rows, pairs = { unpack(x.shape) }, cos.shape[2]
  local width, v = table.remove(rows), result.values
  local in_order = arrays.generate({ rows[#rows] }, function(i) return i - 1 end)
  local places = arrays.broadcast(o.positions and arrays.read(o.positions) or in_order, rows)
  for row, place in ipairs(places) do
    for i = 1, pairs do
      local a = (row - 1) * width + (o.interleaved and 2 * i - 1 or i)
      local b = a + (o.interleaved and 1 or pairs)
      local c, s = real[place * pairs + i], imaginary[place * pairs + i] * (o.inverse and -1 or 1)
      v[a], v[b] = v[a] * c - v[b] * s, v[a] * s + v[b] * c
    end
  end
  result.dtype = result_dtype(x, o)
  return { result }
end

return oracle

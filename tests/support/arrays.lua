-- Tensors read into plain Lua, for the oracles. An array is { shape, values }, with its values in row-major order.
local arrays = {}

function arrays.count(shape)
  local count = 1
  for _, size in ipairs(shape) do count = count * size end
  return count
end

---`at` gives the value at an index, which counts from 1.
function arrays.generate(shape, at)
  local values = {}
  for i = 1, arrays.count(shape) do values[i] = at(i) end
  return { shape = shape, values = values }
end

local function flatten(nested, values)
  if type(nested) == "number" then
    values[#values + 1] = nested
  else
    for _, part in ipairs(nested) do flatten(part, values) end
  end
  return values
end

local function read_sparse(s, absent)
  local L, shape = s.stored_layout, { unpack(s.shape) }
  local dense, block = arrays.generate(shape, function() return absent end), L.block
  local down, across = s.transposed and 1 or shape[4], s.transposed and shape[4] or 1
  for batch, blocks in ipairs(s.values:table()) do
    local number = 0
    for head = 0, L.heads - 1 do
      local start = ((batch - 1) * L.heads + head) * shape[3] * shape[4] + 1
      for row, line in ipairs(L:strings(head)) do
        for column in line:gmatch "()1" do
          number = number + 1
          local corner = start + ((row - 1) * down + (column - 1) * across) * block
          for i, values in ipairs(blocks[number]) do
            for j, value in ipairs(values) do dense.values[corner + (i - 1) * down + (j - 1) * across] = value end
          end
        end
      end
    end
  end
  return dense
end

---A number, a list, or a tensor. A sparse one becomes dense, with `absent` outside its blocks: by default 0.
function arrays.read(x, absent)
  if type(x) == "number" then return { shape = {}, values = { x } } end
  if not x.shape then return { shape = { #x }, values = x } end
  if x.layout then return read_sparse(x, absent == nil and 0 or absent) end
  return { shape = { unpack(x.shape) }, values = flatten(x:table(), {}) }
end

---The values of an array, repeated as NumPy would to fill `shape`.
function arrays.broadcast(array, shape)
  local values, strides, stride = {}, {}, 1
  for axis = #shape, 1, -1 do
    local size = array.shape[axis - #shape + #array.shape] or 1
    assert(size == 1 or size == shape[axis], "the shapes do not broadcast")
    strides[axis], stride = size == 1 and 0 or stride, stride * size
  end
  local function fill(axis, first)
    for i = 0, shape[axis] - 1 do
      local index = first + i * strides[axis]
      if axis < #shape then fill(axis + 1, index) else values[#values + 1] = array.values[index] end
    end
  end
  if #shape == 0 then return array.values end
  fill(1, 1)
  return values
end

local FORMATS = {
  bf16 = { rounding = 2 ^ -8, least = 2 ^ -133, overflow = 2 ^ 128 - 2 ^ 119 },
  f16 = { rounding = 2 ^ -11, least = 2 ^ -24, overflow = 65520 },
  f32 = { rounding = 2 ^ -24, least = 2 ^ -149, overflow = 2 ^ 128 - 2 ^ 103 },
  f64 = { rounding = 0, least = 0, overflow = math.huge },
  i32 = { rounding = 0, least = 0, overflow = math.huge },
  i64 = { rounding = 0, least = 0, overflow = math.huge },
}

-- What two float64 computations of one value, from numbers near 1, may differ by.
local NOISE = 1e-11

local function rounds_to(got, want, format, noise)
  if want ~= want then return got ~= got end
  if math.abs(want) >= format.overflow then return got == want * math.huge end
  return math.abs(got - want) <= (format.rounding + noise) * math.abs(want) + format.least + noise
end

---Says how a tensor differs from an array rounded once to `want.dtype`, or gives nil. It must be sparse just if there
---is a `want.layout`, and then only those blocks count.
function arrays.difference(tensor, want, noise)
  local function kind(x) return ("%s (%s)"):format(x.dtype, table.concat({ unpack(x.shape) }, ", ")) end
  if kind(tensor) ~= kind(want) then return ("got %s, wanted %s"):format(kind(tensor), kind(want)) end
  if tensor.layout ~= want.layout then return "it has the wrong layout" end
  for i, got in ipairs(arrays.read(tensor, false).values) do
    if got and not rounds_to(got, want.values[i], FORMATS[want.dtype], noise or NOISE) then
      return ("element %d of %s is %.17g, not %.17g"):format(i - 1, kind(want), got, want.values[i])
    end
  end
end

return arrays

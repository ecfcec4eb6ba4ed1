-- Views: other shapes and strides over the same memory.
local errors = require "tilua.base.errors"
local shape = require "tilua.tensor.shape"
local tensor = require "tilua.tensor"

local views = {}

---Swaps the last two axes.
---@param t Tensor
---@return Tensor
function views.t(t)
  local rank = #tensor.expect("t", "self", t).dims
  if rank < 2 then errors.raise("t: needs two axes to swap, and the shape is %s", shape.format(t.dims)) end
  local dims, pitches = shape.copy(t.dims), shape.copy(t.pitches)
  dims[rank], dims[rank - 1] = dims[rank - 1], dims[rank]
  pitches[rank], pitches[rank - 1] = pitches[rank - 1], pitches[rank]
  return tensor.view(t, dims, pitches)
end

---@param t Tensor
---@param ... integer|integer[] the axes in their new order, or one list of them
---@return Tensor
function views.permute(t, ...)
  local rank, given = #tensor.expect("permute", "self", t).dims, select("#", ...)
  local length = given == 1 and shape.list_length(...)
  local order, count = length and ... or { ... }, length or given
  if count ~= rank then
    errors.raise("permute: the shape %s needs %d axes, got %d", shape.format(t.dims), rank, count)
  end
  local dims, pitches, seen = {}, {}, {}
  for i = 1, rank do
    local axis = shape.axis("permute", "an axis", order[i], rank)
    if seen[axis] then errors.raise("permute: axis %d is named twice; name each of 0 to %d once", axis, rank - 1) end
    seen[axis], dims[i], pitches[i] = true, t.dims[axis + 1], t.pitches[axis + 1]
  end
  return tensor.view(t, dims, pitches)
end

---@param range any
---@param axis integer from 0
---@param size integer
---@return integer from
---@return integer to
local function parse_range(range, axis, size)
  if range == nil then return 0, size end
  local length = shape.list_length(range)
  if not length or length > 2 then
    errors.raise("slice: the range of axis %d must be {from, to}, {from} or {}, got %s", axis, errors.describe(range))
  end
  local from = length > 0 and shape.whole("slice", "the start on axis " .. axis, range[1], 0, size) or 0
  return from, length > 1 and shape.whole("slice", "the end on axis " .. axis, range[2], from, size) or size
end

---@param t Tensor
---@param ... integer[]? a half-open range for each leading axis
---@return Tensor
function views.slice(t, ...)
  local rank, count = #tensor.expect("slice", "self", t).dims, select("#", ...)
  if count > rank then errors.raise("slice: got %d ranges for the shape %s", count, shape.format(t.dims)) end
  local ranges, dims, offset = { ... }, {}, t.offset
  for axis = 1, rank do
    local from, to = parse_range(ranges[axis], axis - 1, t.dims[axis])
    dims[axis], offset = to - from, offset + from * t.pitches[axis]
  end
  return tensor.view(t, dims, t.pitches, shape.count(dims) > 0 and offset or t.offset)
end

---The strides that show t's elements, in order, as `dims`; nil if there are none. From the last axis on, the new axes
---use up a run of evenly spaced elements, which grows by t's next axis whenever it is too short.
---@param t Tensor
---@param dims integer[]
---@return integer[]?
local function reshaped_pitches(t, dims)
  local pitches, next_axis, run, pitch = shape.copy(dims), #t.dims, 1, 1
  for axis = #dims, 1, -1 do
    while run % dims[axis] ~= 0 do
      local size, stride = t.dims[next_axis], t.pitches[next_axis]
      if run == 1 then pitch = stride elseif size > 1 and stride ~= pitch * run then return nil end
      run, next_axis = run * size, next_axis - 1
    end
    pitches[axis], run, pitch = pitch, run / dims[axis], pitch * dims[axis]
  end
  return pitches
end

---A user's shape, in which one size of -1 stands for whatever t's elements leave.
---@param t Tensor
---@param given any
---@return integer[]
local function with_size_inferred(t, given)
  local sizes, open = shape.number(given) and { given } or given, nil
  for axis = 1, shape.list_length(sizes) or 0 do
    if shape.number(sizes[axis]) == -1 and open then errors.raise "reshape: only one size can be -1" end
    if shape.number(sizes[axis]) == -1 then open = axis end
  end
  if not open then return shape.parse("reshape", given) end
  sizes = shape.copy(sizes)
  sizes[open] = 1
  local dims = shape.parse("reshape", sizes)
  local size = tensor.count(t) / shape.count(dims)
  dims[open] = size % 1 == 0 and size or -1
  if dims[open] < 0 then
    errors.raise("reshape: the shape %s has %.0f elements, and no one size for the -1 gives %s as many",
      shape.format(t.dims), tensor.count(t), shape.format(dims))
  end
  return dims
end

---@param t Tensor
---@param given integer[]
---@param extra nil
---@return Tensor
function views.reshape(t, given, extra)
  tensor.expect("reshape", "self", t)
  if extra ~= nil then errors.raise("reshape: the shape must be one list, as in t:reshape {2, 3}") end
  local dims = with_size_inferred(t, given)
  if shape.count(dims) ~= tensor.count(t) then
    errors.raise("reshape: the shape %s has %.0f elements, and %s has %.0f", shape.format(t.dims), tensor.count(t),
      shape.format(dims), shape.count(dims))
  end
  local pitches = tensor.is_contiguous(t) and shape.contiguous_pitches(dims) or reshaped_pitches(t, dims)
  if not pitches then
    errors.raise("reshape: no view of the shape %s with strides %s has the shape %s; call t:contiguous() first",
      shape.format(t.dims), shape.format(t.pitches), shape.format(dims))
  end
  return tensor.view(t, dims, pitches --[[@as integer[] ]])
end

return views

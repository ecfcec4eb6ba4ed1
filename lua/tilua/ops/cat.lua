-- T.cat: a new tensor, and a copy into each part of it.
local copies = require "tilua.ops.copies"
local errors = require "tilua.base.errors"
local options = require "tilua.base.options"
local shape = require "tilua.tensor.shape"
local tensor = require "tilua.tensor"

local cat = {}

---@param t Tensor
---@return string
local function described(t) return ("%s %s on the %s"):format(t.dtype, shape.format(t.dims), t.device) end

---@param list Tensor[]
---@param along integer the axis, from 1
---@return integer[]
local function joined_dims(list, along)
  local first, dims, total = list[1], shape.copy(list[1].dims), 0
  for i, t in ipairs(list) do
    dims[along] = tensor.expect("cat", ("list[%d]"):format(i), t).dims[along] or 0
    if t.dtype ~= first.dtype or t.device ~= first.device or not shape.equal(t.dims, dims) then
      errors.raise("cat: list[%d] is %s and list[1] is %s; they may differ only in the size of axis %d", i,
        described(t), described(first), along - 1)
    end
    total = total + dims[along]
  end
  dims[along] = total
  return shape.parse("cat", dims)
end

---@param list Tensor[]
---@param axis? integer default 0
---@param o nil
---@return Tensor
function cat.cat(list, axis, o)
  options.none("cat", o)
  if tensor.is(list) or (shape.list_length(list) or 0) == 0 then
    errors.raise("cat: expected a list of at least one tensor, got %s", errors.describe(list))
  end
  local first = tensor.expect("cat", "list[1]", list[1])
  local along = shape.axis("cat", "axis", axis or 0, #first.dims) + 1
  local joined, start = tensor.allocate(joined_dims(list, along), first.dtype, first.device), 0
  for _, t in ipairs(list) do
    if tensor.count(t) > 0 then
      copies.copy(tensor.borrowed(tensor.view(joined, t.dims, joined.pitches, start * joined.pitches[along])), t)
    end
    start = start + t.dims[along]
  end
  return joined
end

return cat

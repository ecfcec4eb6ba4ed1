-- Lists of sizes and of strides, and the whole numbers that they are made of.
local ffi = require "ffi"
local errors = require "tilua.base.errors"
local options = require "tilua.base.options"

local shape = {}

shape.MAX_RANK = require("tilua.base.native").C.TL_MAX_RANK
shape.MAX_ELEMENTS = 2 ^ 48

---A Lua number, or a 64-bit integer such as 8LL, as a Lua number.
---@param value any
---@return number?
function shape.number(value)
  if type(value) == "number" then return value end
  return type(value) == "cdata" and (ffi.istype("int64_t", value) or ffi.istype("uint64_t", value)) and tonumber(value)
    or nil
end

---As options.integer, for a value that must be given.
---@param op string
---@param name string
---@param value any
---@param least? number default 0
---@param most? number default 2^53
---@return integer
function shape.whole(op, name, value, least, most)
  if value == nil then errors.raise("%s: %s must be a whole number, got nil", op, name) end
  return options.integer(op, name, value, least or 0, most) --[[@as integer]]
end

---An axis as a user names it, where -1 is the last, counted from 0.
---@param op string
---@param name string
---@param value any
---@param rank integer
---@return integer
function shape.axis(op, name, value, rank)
  if rank == 0 then errors.raise("%s: %s is %s, but the tensor has no axes", op, name, errors.describe(value)) end
  if (shape.number(value) or 0) < 0 then return rank + shape.whole(op, name, value, -rank, -1) end
  return shape.whole(op, name, value, 0, rank - 1)
end

---The length of a plain list without holes or named fields, or nil for anything else.
---@param value any
---@return integer?
function shape.list_length(value)
  if type(value) ~= "table" then return nil end
  local length, key = 0, next(value) -- not pairs, which can hang in a finalizer (docs/building.md)
  while key ~= nil do length, key = length + 1, next(value, key) end
  for i = 1, length do
    if rawget(value, i) == nil then return nil end
  end
  return length
end

---Vets a user's shape and returns a copy. One number stands for a list of one.
---@param op string
---@param given any
---@return integer[]
function shape.parse(op, given)
  if shape.number(given) then given = { given } end
  local rank = shape.list_length(given)
  if not rank then
    errors.raise("%s: the shape must be a list of sizes with no nil, like {2, 3}, got %s", op, errors.describe(given))
  end
  if rank > shape.MAX_RANK then errors.raise("%s: the shape has %d axes; the limit is %d", op, rank, shape.MAX_RANK) end
  local dims, span = {}, 1
  for axis = 1, rank do
    dims[axis] = shape.whole(op, "the size of axis " .. axis - 1, given[axis])
    span = span * math.max(dims[axis], 1)
  end
  if span > shape.MAX_ELEMENTS then
    errors.raise("%s: the shape %s is too large; the limit is 2^48 elements", op, shape.format(dims))
  end
  return dims
end

---@param dims integer[]
---@return string
function shape.format(dims)
  local sizes = {}
  for axis, size in ipairs(dims) do sizes[axis] = ("%.0f"):format(size) end
  return "(" .. table.concat(sizes, ", ") .. ")"
end

---@param dims integer[]
---@return integer
function shape.count(dims)
  local count = 1
  for axis = 1, #dims do count = count * dims[axis] end
  return count
end

---@param a integer[]
---@param b integer[]
---@return boolean
function shape.equal(a, b)
  if #a ~= #b then return false end
  for axis = 1, #a do
    if a[axis] ~= b[axis] then return false end
  end
  return true
end

---@param list integer[]
---@return integer[]
function shape.copy(list)
  if #list == 2 then return { list[1], list[2] } end -- the usual case; the JIT compiler cannot follow unpack
  return { unpack(list) }
end

local SizeList = { __tostring = shape.format }

function SizeList.__index(list, key)
  if type(key) == "number" and key < 1 then
    errors.raise("shape[%s]: shape and strides are Lua lists, which count from 1; this one is %s", key, list)
  end
end

---A copy that prints well and refuses position 0.
---@param list integer[]
---@return integer[]
function shape.for_user(list) return setmetatable(shape.copy(list), SizeList) end

---The strides of a row-major tensor.
---@param dims integer[]
---@return integer[]
function shape.contiguous_pitches(dims)
  local pitches, pitch = shape.copy(dims), 1
  for axis = #dims, 1, -1 do pitches[axis], pitch = pitch, pitch * math.max(dims[axis], 1) end
  return pitches
end

return shape

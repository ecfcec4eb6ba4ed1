-- Making tensors: empty, constant, or from Lua lists.
local copies = require "tilua.ops.copies"
local device = require "tilua.tensor.device"
local dtype = require "tilua.tensor.dtype"
local errors = require "tilua.base.errors"
local host = require "tilua.tensor.host"
local options = require "tilua.base.options"
local shape = require "tilua.tensor.shape"
local storage = require "tilua.tensor.storage"
local tensor = require "tilua.tensor"
local values = require "tilua.tensor.values"

---@class Creation what the options of a new tensor come to
---@field dtype Dtype
---@field device Device
---@field scale number
---@field seed? integer

---@alias CreateOptions Dtype|{ dtype: Dtype?, device: Device?, seed: integer?, scale: number? }

local create = {}

local readers = {}
for _, op in ipairs { "empty", "zeros", "ones", "full", "tensor", "randn", "rand", "randint", "arange" } do
  readers[op] = options.reader(op, { "dtype", "device", "seed", "scale" })
end

---@param op string
---@param given any a dtype's name or a table
---@param default_dtype? Dtype
---@return Creation
function create.parse(op, given, default_dtype)
  local o = type(given) == "string" and { dtype = given } or readers[op](given)
  local scale = o.scale == nil and 1 or shape.number(o.scale)
  if not scale or scale - scale ~= 0 then
    errors.raise("%s: scale must be a finite number, got %s", op, errors.describe(o.scale))
  end
  return {
    dtype = dtype.parse(op, "dtype", o.dtype) or default_dtype or dtype.DEFAULT,
    device = device.parse(op, o.device) or device.default(),
    seed = o.seed ~= nil and shape.whole(op, "seed", o.seed, -2 ^ 53, 2 ^ 53) or nil,
    scale = scale,
  }
end

---@param dims integer[]
---@param given? CreateOptions
---@return Tensor
function create.empty(dims, given)
  dims = shape.parse("empty", dims)
  local o = create.parse("empty", given)
  local t = tensor.allocate(dims, o.dtype, o.device)
  if storage.hooks.empty then storage.hooks.empty(t) end
  return t
end

---@param op string
---@param dims integer[]
---@param value any
---@param given? CreateOptions
---@return Tensor
local function constant(op, dims, value, given)
  dims = shape.parse(op, dims)
  local o = create.parse(op, given)
  value = values.number(op, "the value", values.number(op, "the value", value, "f64") * o.scale, o.dtype)
  return copies.fill(tensor.allocate(dims, o.dtype, o.device), value)
end

---@param dims integer[]
---@param given? CreateOptions
---@return Tensor
function create.zeros(dims, given) return constant("zeros", dims, 0, given) end

---@param dims integer[]
---@param given? CreateOptions
---@return Tensor
function create.ones(dims, given) return constant("ones", dims, 1, given) end

---@param dims integer[]
---@param value number
---@param given? CreateOptions
---@return Tensor
function create.full(dims, value, given) return constant("full", dims, value, given) end

---@param nested table|number
---@param given? CreateOptions
---@return Tensor
function create.tensor(nested, given)
  local o = create.parse("tensor", given)
  if tensor.is(nested) then
    errors.raise("tensor: expected nested lists of numbers, got a tensor; use t:clone or t:to")
  end
  local flat, dims = values.flatten("tensor", nested, o.dtype)
  if o.scale ~= 1 then
    for i, value in ipairs(flat) do flat[i] = values.number("tensor", "a scaled value", value * o.scale, o.dtype) end
  end
  host.announce("tensor", "write")
  local made = host.from_list(flat, o.dtype, o.device, dims)
  made.storage.from_list = true
  return made
end

return create

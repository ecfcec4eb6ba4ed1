-- The operators of tensors: + - * /, negation and abs.
local dtype = require "tilua.dtype"
local errors = require "tilua.errors"
local pointwise = require "tilua.glue.pointwise"
local shape = require "tilua.shape"
local tensor = require "tilua.tensor"

local arithmetic = {}

---@param op string
---@param a Tensor
---@param b Tensor
---@return integer[] dims
local function match_tensors(op, a, b)
  if a.device ~= b.device then
    errors.raise("%s: a is on the %s and b on the %s; move one with t:to(device)", op, a.device, b.device)
  end
  if a.dtype ~= b.dtype then
    errors.raise("%s: a is %s and b is %s; convert one with t:to(dtype)", op, a.dtype, b.dtype)
  end
  local dims = shape.broadcast(a.dims, b.dims)
  if not dims then
    errors.raise("%s: the shapes %s and %s do not broadcast", op, shape.format(a.dims), shape.format(b.dims))
  end
  return dims --[[@as integer[] ]]
end

---@param op string
---@param name string
---@param value any
---@return any operand a tensor or a number
local function operand(op, name, value)
  if tensor.is(value) then return tensor.expect(op, name, value) end
  return shape.number(value)
    or errors.raise("%s: %s must be a tensor or a number, got %s", op, name, errors.describe(value))
end

---@param name string
---@param op string as errors show it
---@return fun(a: any, b: any): Tensor
local function binary(name, op)
  return function(a, b)
    a, b = operand(op, "a", a), operand(op, "b", b)
    local t, other = a, b
    if type(a) == "number" then t, other = b, a end
    local is_scalar = type(other) == "number"
    local dims = is_scalar and t.dims or match_tensors(op, a, b)
    if not dtype.is_float[t.dtype] and (name == "divide" or is_scalar and other % 1 ~= 0) then
      errors.raise('%s: the result need not be whole, and the tensor is %s; convert it with t:to("f32")', op, t.dtype)
    end
    return pointwise.run(name, tensor.allocate(dims, t.dtype, t.device), a, b)
  end
end

---@param name string
---@return fun(t: Tensor): Tensor
local function unary(name)
  return function(t)
    tensor.expect(name, "self", t)
    return pointwise.run(name, tensor.allocate(t.dims, t.dtype, t.device), t)
  end
end

arithmetic.add = binary("add", "a + b")
arithmetic.subtract = binary("subtract", "a - b")
arithmetic.multiply = binary("multiply", "a * b")
arithmetic.divide = binary("divide", "a / b")
arithmetic.negate = unary "negate"
arithmetic.abs = unary "abs"

return arithmetic

-- Copies, fills and elementwise arithmetic as ops. The caller has checked that shapes and devices fit.
local dispatch = require "tilua.dispatch"
local native = require "tilua.native"
local tensor = require "tilua.tensor"

local C = native.C

---@class PointwiseCall: Call
---@field scalar number stands in for an operand that is not a tensor
---@field scalar_first boolean

local pointwise = {}

---@param name string
---@param code integer the tl_pointwise_op
---@return Op
local function define(name, code)
  ---@param call PointwiseCall
  ---@param plan Plan
  local function launch(call, plan)
    local a, b = call.inputs[1], call.inputs[2]
    if call.scalar_first then a, b = b, a end
    native.check(C.tl_glue_pointwise(code, tensor.c_view(call.outputs[1]), a and tensor.c_view(a),
      b and tensor.c_view(b), call.scalar, plan.backend == "reference"), name)
  end
  return { name = name, backends = { "portable" }, launch = launch }
end

local OPS = {
  copy = define("copy", C.TL_POINTWISE_COPY),
  fill = define("fill", C.TL_POINTWISE_COPY),
  add = define("add", C.TL_POINTWISE_ADD),
  subtract = define("subtract", C.TL_POINTWISE_SUBTRACT),
  multiply = define("multiply", C.TL_POINTWISE_MULTIPLY),
  divide = define("divide", C.TL_POINTWISE_DIVIDE),
  negate = define("negate", C.TL_POINTWISE_NEGATE),
  abs = define("abs", C.TL_POINTWISE_ABS),
}

---out = name(a, b), broadcast. At most one operand is a number.
---@param name string
---@param out Tensor
---@param a Tensor|number
---@param b? Tensor|number
---@return PointwiseCall
function pointwise.call(name, out, a, b)
  local inputs, bytes, scalar = {}, tensor.bytes(out), 0.0
  for _, operand in ipairs { a, b } do
    if type(operand) == "number" then
      scalar = operand
    else
      if not (inputs[1] and tensor.same(inputs[1], operand)) then bytes = bytes + tensor.bytes(operand) end
      inputs[#inputs + 1] = operand
    end
  end
  return {
    op = OPS[name], device = out.device, inputs = inputs, outputs = { out }, bytes = bytes,
    flops = b and tensor.count(out) or 0, scalar = scalar, scalar_first = type(a) == "number",
  }
end

---@param name string
---@param out Tensor
---@param a Tensor|number
---@param b? Tensor|number
---@return Tensor out
function pointwise.run(name, out, a, b)
  dispatch.run(pointwise.call(name, out, a, b))
  return out
end

---@param to Tensor
---@param from Tensor broadcast to `to`, which it does not overlap
---@return Tensor to
function pointwise.copy(to, from) return pointwise.run("copy", to, from) end

---@param t Tensor
---@param value number
---@return Tensor t
function pointwise.fill(t, value) return pointwise.run("fill", t, value) end

---A contiguous copy.
---@param t Tensor
---@param element? Dtype default: t's
---@return Tensor
function pointwise.clone(t, element) return pointwise.copy(tensor.allocate(t.dims, element or t.dtype, t.device), t) end

---t itself if it is contiguous and of that dtype, and otherwise a copy that is.
---@param t Tensor
---@param element? Dtype default: t's
---@return Tensor
function pointwise.contiguous(t, element)
  return tensor.is_contiguous(t) and (element or t.dtype) == t.dtype and t or pointwise.clone(t, element)
end

return pointwise

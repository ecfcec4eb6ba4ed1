-- The small ops between the large ones: arithmetic, reductions, and conversion to and from sparse tensors.
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local host = require "tilua.tensor.host"
local options = require "tilua.base.options"
local request = require "tilua.ops.request"
local shape = require "tilua.tensor.shape"
local sparse = require "tilua.tensor.sparse"
local tensor = require "tilua.tensor"

local C = require("tilua.base.native").C

---@type table<string, function>
local glue = {}

for name, shown in pairs { add = "a + b", subtract = "a - b", multiply = "a * b", divide = "a / b" } do
  glue[name] = function(a, b)
    local r = request.start(shown)
    return r:serve(C.tl_request_arithmetic(r.c, name, r:value("a", a), r:value("b", b)))
  end
end

for _, name in ipairs { "negate", "abs" } do
  glue[name] = function(t)
    local r = request.start(name)
    return r:serve(C.tl_request_arithmetic(r.c, name, r:value("self", tensor.expect(name, "self", t)), nil))
  end
end

---@param name string
---@param t Tensor
---@param axis? integer from 0
---@return Tensor
local function reduce(name, t, axis)
  local r = request.start(name)
  return r:serve(C.tl_request_reduce(r.c, name, r:dense("self", t), axis and ffi.new("int64_t[1]", axis)))
end

---@param name string
---@param t Tensor
---@param axis? integer from 0; by default all
---@return Tensor
local function reduce_keeping(name, t, axis)
  local dims = shape.copy(t.dims)
  for each = axis and axis + 1 or 1, axis and axis + 1 or #dims do dims[each] = 1 end
  local reduced = reduce(name, axis and t or t:contiguous():reshape { tensor.count(t) }, axis or 0)
  local kept = reduced:reshape(dims)
  reduced:free()
  return kept
end

for _, name in ipairs { "sum", "mean", "max", "min", "norm" } do
  local read_options = options.reader(name, { "keepdim" })
  glue[name] = function(t, axis, o)
    tensor.expect(name, "self", t)
    if o ~= nil and type(o) ~= "table" then
      errors.raise("%s: takes one axis or none, got also %s", name, errors.describe(o))
    end
    if axis ~= nil then axis = shape.axis(name, "axis", axis, #t.dims) end
    local keeps = o and options.typed(name, "keepdim", read_options(o).keepdim, "boolean")
    if keeps then return reduce_keeping(name, t, axis) end
    local out = reduce(name, t, axis)
    return axis and out or host.read(name, out)[1]
  end
end

---@param dense Tensor
---@param L Layout
---@return Sparse
function glue.to_sparse(dense, L)
  local r = request.start "to_sparse"
  return r:serve(C.tl_request_to_sparse(r.c, r:dense("the dense operand", dense), r:layout("the layout", L)))
end

---@param s Sparse
---@return Tensor
function glue.to_dense(s)
  local r = request.start "to_dense"
  return r:serve(C.tl_request_to_dense(r.c, r:operand("self", sparse.expect("to_dense", "self", s))))
end

return glue

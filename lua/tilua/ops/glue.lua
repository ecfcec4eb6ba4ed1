-- The small ops between the large ones: arithmetic, reductions, and conversion to and from sparse tensors.
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local host = require "tilua.tensor.host"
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

for _, name in ipairs { "sum", "max", "min", "norm" } do
  glue[name] = function(t, axis, extra)
    local r = request.start(name)
    local described = r:dense("self", t)
    if extra ~= nil then errors.raise("%s: takes one axis or none, got also %s", name, errors.describe(extra)) end
    local along = axis ~= nil and ffi.new("int64_t[1]", shape.axis(name, "axis", axis, #t.dims)) or nil
    local out = r:serve(C.tl_request_reduce(r.c, name, described, along))
    return along and out or host.read(name, out)[1]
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

-- T.rmsnorm, T.layernorm and their gradients. Their rules are in src/ops/norm.c.
local arguments = require "tilua.ops.arguments"
local request = require "tilua.ops.request"

local C = require("tilua.base.native").C

---@type table<string, fun(x: Tensor, ...: any): Tensor, Tensor?, Tensor?>
local norms = {}

local SHARED = { "weight", "eps", "residual", "dtype", "out", "backend", "config", "batch_invariant" }

for op, names in pairs { rmsnorm = SHARED, layernorm = { "bias", unpack(SHARED) } } do
  local forward, forward_options = C["tl_request_" .. op], arguments.reader(op, "tl_norm_options", names)
  norms[op] = function(x, o)
    local r = request.start(op)
    return r:serve(forward(r.c, r:dense("x", x), forward_options(r, o)))
  end

  local gradient = op .. "_backward"
  local backward, backward_options = C["tl_request_" .. gradient], arguments.reader(gradient, "tl_norm_options", names)
  norms[gradient] = function(dy, x, o)
    local r = request.start(gradient)
    return r:serve(backward(r.c, r:dense("dy", dy), r:dense("x", x), backward_options(r, o)))
  end
end

return norms

-- T.cross_entropy and T.cross_entropy_backward. Their rules are in src/ops/cross_entropy.c.
local arguments = require "tilua.ops.arguments"
local request = require "tilua.ops.request"

local C = require("tilua.base.native").C

local cross_entropy = {}

local OPTIONS = { "ignore", "backend", "config", "batch_invariant" }

local forward_options = arguments.reader("cross_entropy", "tl_cross_entropy_options", OPTIONS)

---@param logits Tensor
---@param targets Tensor|integer[]
---@param o? table
---@return Tensor loss
---@return Tensor lse
function cross_entropy.cross_entropy(logits, targets, o)
  local r = request.start "cross_entropy"
  return r:serve(C.tl_request_cross_entropy(r.c, r:dense("logits", logits), r:indices("targets", targets),
    forward_options(r, o)))
end

local backward_options = arguments.reader("cross_entropy_backward", "tl_cross_entropy_options",
  { "dtype", "out", unpack(OPTIONS) })

---@param dloss Tensor|number
---@param logits Tensor
---@param targets Tensor|integer[]
---@param lse Tensor
---@param o? table
---@return Tensor dlogits
function cross_entropy.cross_entropy_backward(dloss, logits, targets, lse, o)
  local r = request.start "cross_entropy_backward"
  return r:serve(C.tl_request_cross_entropy_backward(r.c, r:value("dloss", dloss), r:dense("logits", logits),
    r:indices("targets", targets), r:dense("lse", lse), backward_options(r, o)))
end

return cross_entropy

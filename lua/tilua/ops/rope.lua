-- T.rope. Its rules are in src/ops/rope.c.
local arguments = require "tilua.ops.arguments"
local request = require "tilua.ops.request"

local C = require("tilua.base.native").C

local rope = {}

local rope_options = arguments.reader("rope", "tl_rope_options",
  { "positions", "interleaved", "inverse", "dtype", "out", "backend" })

---@param x Tensor
---@param cos Tensor
---@param sin Tensor
---@param o? table
---@return Tensor
function rope.rope(x, cos, sin, o)
  local r = request.start "rope"
  return r:serve(C.tl_request_rope(r.c, r:dense("x", x), r:dense("cos", cos), r:dense("sin", sin), rope_options(r, o)))
end

return rope

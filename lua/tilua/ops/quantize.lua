-- T.quantize and T.dequantize. Their rules are in src/ops/quantize.c.
local arguments = require "tilua.ops.arguments"
local request = require "tilua.ops.request"

local C = require("tilua.base.native").C

local quantize = {}

local quantize_options = arguments.reader("quantize", "tl_quantize_options",
  { "dtype", "per", "power_of_two", "backend" })

---@param x Tensor
---@param o? table
---@return Tensor q
---@return Tensor scale
function quantize.quantize(x, o)
  local r = request.start "quantize"
  return r:serve(C.tl_request_quantize(r.c, r:dense("x", x), quantize_options(r, o)))
end

local dequantize_options = arguments.reader("dequantize", "tl_dequantize_options", { "dtype", "out", "backend" })

---@param q Tensor
---@param scale Tensor
---@param o? table
---@return Tensor
function quantize.dequantize(q, scale, o)
  local r = request.start "dequantize"
  return r:serve(C.tl_request_dequantize(r.c, r:dense("q", q), r:dense("scale", scale), dequantize_options(r, o)))
end

return quantize

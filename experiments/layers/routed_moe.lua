-- A mixture-of-experts layer with SwiGLU experts that routes its own tokens, with no wait for the host.
local T = require "tilua"

---Weights are stored (outputs, inputs).
---@class RoutedMoe
---@field router Tensor (experts, width)
---@field gate_up Tensor (experts, 2 hidden, width); the rows of gate and of up alternate
---@field down Tensor (experts, width, hidden)
---@field top integer the experts that a token goes to

---@alias Routing { offsets: Tensor, gather: Tensor, slots: Tensor, shares: Tensor }

local routed_moe = {}

---@param p { width: integer, hidden: integer, experts: integer, top: integer, dtype: string? }
---@return RoutedMoe
function routed_moe.random(p)
  local function weights(dims) return T.randn(dims, { dtype = p.dtype, scale = dims[#dims] ^ -0.5 }) end
  return { router = weights { p.experts, p.width }, gate_up = weights { p.experts, 2 * p.hidden, p.width },
    down = weights { p.experts, p.width, p.hidden }, top = p.top }
end

---@param layer RoutedMoe
---@param x Tensor (tokens, width)
---@return Routing
function routed_moe.route(layer, x)
  local scores, experts = T.topk(T.gemm(x, layer.router:t(), { dtype = "f32" }), layer.top)
  local offsets, gather, slots = T.route(experts, layer.router.shape[1])
  return { offsets = offsets, gather = gather, slots = slots, shares = T.softmax(scores) }
end

---@param layer RoutedMoe
---@param x Tensor
---@param routing Routing
---@return Tensor rows one for each token at each of its experts, sorted by expert
function routed_moe.experts(layer, x, routing)
  local hidden = T.gemm(x, layer.gate_up:t(),
    { gather = routing.gather, m_offsets = routing.offsets, epilogue = T.chain():swiglu() })
  return (T.gemm(hidden, layer.down:t(), { m_offsets = routing.offsets }))
end

---@param layer RoutedMoe
---@param x Tensor
---@return Tensor
function routed_moe.forward(layer, x)
  local routing = routed_moe.route(layer, x)
  return T.take(routed_moe.experts(layer, x, routing), routing.slots, { weights = routing.shares })
end

return routed_moe

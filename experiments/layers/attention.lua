-- Attention as separate ops, over the blocks of a layout or, with none, over everything. The same code serves both:
-- the layout makes the scores sparse, and each later op follows its operands.
local T = require "tilua"

local attention = {}

---@param q Tensor
---@return { scale: number }
local function scaling(q) return { scale = q.shape[#q.shape] ^ -0.5 } end

---@param q Tensor (batch, heads, seq, width), as k and v are
---@param k Tensor
---@param v Tensor
---@param layout Layout?
---@return Tensor out
---@return Tensor|Sparse weights for the backward pass
function attention.forward(q, k, v, layout)
  local weights = T.softmax(T.gemm(q, k:t(), { layout = layout }), scaling(q))
  return T.gemm(weights, v), weights
end

---@param dout Tensor
---@param weights Tensor|Sparse
---@param q Tensor
---@param k Tensor
---@param v Tensor
---@return Tensor dq, Tensor dk, Tensor dv
function attention.backward(dout, weights, q, k, v)
  local dweights, dv = T.gemm_backward(dout, weights, v)
  local dq, dk_transposed = T.gemm_backward(T.softmax_backward(dweights, weights, scaling(q)), q, k:t())
  return dq, dk_transposed:t(), dv
end

return attention

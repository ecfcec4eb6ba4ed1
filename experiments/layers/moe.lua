-- A mixture-of-experts layer with SwiGLU experts, under a routing that is given. A row is one token at one expert.
local T = require "tilua"

---@class MoeLayer
---@field up Tensor (experts, width, 2 hidden), with the columns of gate and value alternating
---@field down Tensor (experts, width, hidden)
---@field tokens Tensor each row's token; an expert's rows lie together
---@field offsets Tensor where each expert's rows begin, and where the last one's end
---@field shares Tensor (rows, 1): the weight of each row in its token's result
---@field count integer of tokens

local moe = {}

---Random weights, and a routing that sends each token to `top` experts at random.
---@param p { tokens: integer, width: integer, hidden: integer, experts: integer, top: integer, dtype: string }
---@return MoeLayer
function moe.random(p)
  local wanted, tokens, offsets = {}, {}, { 0 }
  for expert = 1, p.experts do
    for token = 0, p.tokens - 1 do
      wanted[token] = wanted[token] or p.top
      if math.random(p.experts - expert + 1) <= wanted[token] then
        tokens[#tokens + 1], wanted[token] = token, wanted[token] - 1
      end
    end
    offsets[expert + 1] = #tokens
  end
  return {
    up = T.randn({ p.experts, p.width, 2 * p.hidden }, { dtype = p.dtype, scale = p.width ^ -0.5 }),
    down = T.randn({ p.experts, p.width, p.hidden }, { dtype = p.dtype, scale = p.hidden ^ -0.5 }),
    tokens = T.tensor(tokens, "i32"), offsets = T.tensor(offsets, "i32"),
    shares = T.rand({ #tokens, 1 }, p.dtype), count = p.tokens,
  }
end

---@param layer MoeLayer
---@param rows Tensor
---@return Tensor sums of each token's rows
local function combine(layer, rows)
  return T.index_add(T.zeros({ layer.count, rows.shape[2] }, rows.dtype), layer.tokens, rows)
end

---@param layer MoeLayer
---@param x Tensor
---@param gather Tensor? `layer.tokens` if x holds tokens, and nil if it holds rows
---@return Tensor y
---@return { pre: Tensor, hidden: Tensor } saved for the backward pass
function moe.forward(layer, x, gather)
  local chain = T.chain():keep():swiglu():mul(layer.shares)
  local hidden, pre = T.gemm(x, layer.up, { gather = gather, m_offsets = layer.offsets, epilogue = chain })
  return combine(layer, T.gemm(hidden, layer.down:t(), { m_offsets = layer.offsets })), { pre = pre, hidden = hidden }
end

---@param layer MoeLayer
---@param saved { pre: Tensor, hidden: Tensor }
---@param x Tensor
---@param dy Tensor
---@param gather Tensor? as for the forward pass, for both x and dy
---@return Tensor dx, Tensor dup, Tensor ddown
function moe.backward(layer, saved, x, dy, gather)
  local chain = T.chain():mul(layer.shares):dact("swiglu", saved.pre)
  local dpre = T.gemm(dy, layer.down, { gather = gather, m_offsets = layer.offsets, epilogue = chain })
  local dx = combine(layer, T.gemm(dpre, layer.up:t(), { m_offsets = layer.offsets }))
  local by_expert = { gather = gather, k_offsets = layer.offsets }
  return dx, T.gemm(x:t(), dpre, by_expert), (T.gemm(dy:t(), saved.hidden, by_expert))
end

return moe

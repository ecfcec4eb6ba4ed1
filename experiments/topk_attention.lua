-- Causal attention in which each block of queries sees its own block of keys and the `top` - 1 earlier ones whose mean
-- key best matches its mean query. Choosing them is part of the timed function. Beside it, attention to every key.
local T = require "tilua"

---Keeps later blocks from being chosen, and makes sure of a block's own.
---@param blocks integer
---@return Tensor
local function preference(blocks)
  local rows = {}
  for i = 1, blocks do
    rows[i] = {}
    for j = 1, blocks do rows[i][j] = j < i and 0 or j == i and math.huge or -math.huge end
  end
  return T.tensor(rows, "f32")
end

T.experiment {
  name = "topk_attention",
  sweep = { seq = { 8192, 32768 }, top = { 8, 32 }, heads = 16, size = 128, block = 128 },
  quick = { seq = 64, top = 2, heads = 2, size = 16, block = 16 },
  baseline = "dense",
  agree = false,
  case = function(p)
    local dims, blocks = { 1, p.heads, p.seq, p.size }, p.seq / p.block
    local q, k, v = T.randn(dims), T.randn(dims), T.randn(dims)
    local by_block = { dtype = "f32", epilogue = T.chain():add(preference(blocks)) }
    local function means(t) return t:reshape { 1, p.heads, blocks, p.block, p.size }:mean(-2) end
    return {
      dense = function() return (T.attention(q, k, v, { causal = true })) end,
      topk = function()
        local _, chosen = T.topk(T.gemm(means(q), means(k):t(), by_block), p.top)
        return (T.attention(q, k, v, { causal = true, block_indices = chosen, block = p.block }))
      end,
    }
  end,
}

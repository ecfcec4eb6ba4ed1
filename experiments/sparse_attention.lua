-- Attention under each sparse pattern, forward and backward, beside dense attention; layers/attention.lua has the ops.
-- Both store their scores, as DeepSpeed does. attention_patterns.lua has the fused kernel.
local T = require "tilua"
local attention = require "layers.attention"

local PATTERNS = { "fixed", "variable", "bigbird", "longformer", "sliding_window" }

T.experiment {
  name = "sparse_attention",
  sweep = { pass = { "forward", "backward" }, seq = 4096, block = { 32, 128 }, heads = 8, width = 128 },
  quick = { seq = 96, block = 16, heads = 1, width = 16 },
  baseline = "dense",
  agree = false,
  case = function(p)
    assert(p.pass == "forward" or p.pass == "backward", "pass is forward or backward")
    local shape = { 1, p.heads, p.seq, p.width }
    local q, k, v, dout = T.randn(shape), T.randn(shape), T.randn(shape), T.randn(shape)
    local function variant(layout)
      if p.pass == "forward" then return function() return attention.forward(q, k, v, layout) end end
      local _, weights = attention.forward(q, k, v, layout)
      return function() return attention.backward(dout, weights, q, k, v) end
    end
    local variants = { dense = variant(nil) }
    for _, name in ipairs(PATTERNS) do
      variants[name] = variant(T.layout[name] { seq = p.seq, block = p.block, heads = p.heads })
    end
    return variants
  end,
}

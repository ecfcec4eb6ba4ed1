-- Dense attention: the fused kernel, beside three ops that store the scores. pytorch_baselines.py times cuDNN's and
-- FlexAttention on the same shapes, and docs/performance.md has FlashAttention's figures.
local T = require "tilua"
local unfused = require "layers.attention"

T.experiment {
  name = "attention",
  sweep = { seq = { 1024, 4096, 6000, 8192 }, width = { 64, 96, 128 }, heads = 16 },
  quick = { seq = 40, width = 16, heads = 2 },
  baseline = "three_ops",
  agree = false, -- the three ops round their scores
  case = function(p)
    local shape = { 2, p.heads, p.seq, p.width }
    local q, k, v = T.randn(shape), T.randn(shape), T.randn(shape)
    return {
      fused = function() return (T.attention(q, k, v)) end,
      three_ops = function() return (unfused.forward(q, k, v)) end,
    }
  end,
}

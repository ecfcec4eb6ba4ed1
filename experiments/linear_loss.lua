-- A model's last layer with its loss, which never stores the logits: the chain keeps only each token's logsumexp.
local T = require "tilua"

T.experiment {
  name = "linear_loss",
  sweep = { tokens = { 1024, 8192 }, vocabulary = 32000, width = 4096 },
  quick = { tokens = 8, vocabulary = 50, width = 16 },
  baseline = "stored",
  case = function(p)
    local x, w = T.randn { p.tokens, p.width }, T.randn({ p.vocabulary, p.width }, { scale = p.width ^ -0.5 })
    local targets = T.randint({ p.tokens }, 0, p.vocabulary)
    return {
      stored = function() return (T.cross_entropy(T.gemm(x, w:t()), targets)) end,
      fused = function()
        local lse = T.gemm(x, w:t(), { epilogue = T.chain():logsumexp(-1):drop() })
        return lse - T.apply(x, T.chain():mul(T.take(w, targets)):sum(-1):drop())
      end,
    }
  end,
}

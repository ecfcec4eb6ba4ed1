-- Where sparse attention wins: each pattern at each reach and block size, beside dense attention on the same tensors.
--   tilua report results/attention_patterns.jsonl --html patterns.html --x share --y speedup --series block
local T = require "tilua"

---Each keeps about `share` of the scores.
---@type table<string, fun(p: table): table>
local PATTERNS = {
  window = function(p) return { window = { math.floor(p.share * p.seq / 2), math.floor(p.share * p.seq / 2) } } end,
  longformer = function(p)
    local reach = 2 * math.floor(p.share * p.seq / p.block / 2) + 1
    return { layout = T.layout.longformer { seq = p.seq, block = p.block, window_blocks = reach } }
  end,
  random = function(p)
    return { layout = T.layout.random { rows = p.seq, cols = p.seq, block = p.block, density = p.share } }
  end,
}

T.experiment {
  name = "attention_patterns",
  sweep = { share = { 0.02, 0.1, 0.3, 0.7 }, block = { 32, 64, 128 }, seq = 8192, heads = 16, width = 128 },
  quick = { share = 0.5, block = 16, seq = 64, heads = 1, width = 8 },
  baseline = "dense",
  agree = false,
  case = function(p)
    local shape = { 1, p.heads, p.seq, p.width }
    local q, k, v = T.randn(shape), T.randn(shape), T.randn(shape)
    local variants = { dense = function() return T.attention(q, k, v) end }
    for name, pattern in pairs(PATTERNS) do
      local o = pattern(p)
      variants[name] = function() return T.attention(q, k, v, o) end
    end
    return variants
  end,
}

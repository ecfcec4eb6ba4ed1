-- Where sparse starts to win: a product with random blocks, beside the dense product of the same sizes.
--   tilua run experiments/sparsity_crossover.lua mode=SDD,DSD,DDS
--   tilua report results/sparsity_crossover.jsonl --html crossover.html --x density --y speedup --series block
local T = require "tilua"

T.experiment {
  name = "sparsity_crossover",
  sweep = { mode = "DSD", size = 4096, block = { 16, 32, 64, 128 }, density = { 0.02, 0.1, 0.3, 0.7 } },
  quick = { size = 96, block = { 16, 32 }, density = { 0.1, 0.5 } },
  baseline = "dense",
  agree = false,
  case = function(p)
    local L = T.layout.random { rows = p.size, cols = p.size, block = p.block, density = p.density }
    local a, b = T.randn { p.size, p.size }, T.randn { p.size, p.size }
    local s = T.to_sparse(T.randn { p.size, p.size }, L)
    local modes = {
      SDD = function() return T.gemm(a, b, { layout = L }) end,
      DSD = function() return T.gemm(s, b) end,
      DDS = function() return T.gemm(a, s) end,
    }
    return { sparse = assert(modes[p.mode], "mode is SDD, DSD or DDS"), dense = function() return T.gemm(a, b) end }
  end,
}

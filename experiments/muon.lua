-- Muon's Newton-Schulz iteration, which takes a gradient's singular values towards 1. Two of the three products in a
-- step are symmetric, so T.gemm_symmetric computes half of each.
local T = require "tilua"

local A, B, C = 3.4445, -4.7750, 2.0315

---Repeats x = A x + (B g + C g g) x, where g = x x'.
---@param x Tensor no taller than wide, with a norm of at most 1
---@param steps integer
---@param symmetric function computes the products that are symmetric
---@return Tensor
local function newton_schulz(x, steps, symmetric)
  for _ = 1, steps do
    local gram = symmetric(x, x:t())
    local polynomial = symmetric(gram, gram, { epilogue = T.chain():mul(C):add(gram, B) })
    x = T.gemm(polynomial, x, { epilogue = T.chain():add(x, A) })
  end
  return x
end

T.experiment {
  name = "muon",
  sweep = { rows = { 1024, 2048, 4096 }, columns = 4096, steps = 5 },
  quick = { rows = 32, columns = 64 },
  baseline = "full",
  agree = { rtol = 0.05, atol = 0.004 }, -- each step magnifies the roundings of those before it
  case = function(p)
    local gradient = T.randn { p.rows, p.columns }
    local x = gradient / gradient:norm()
    return {
      symmetric = function() return newton_schulz(x, p.steps, T.gemm_symmetric) end,
      full = function() return newton_schulz(x, p.steps, T.gemm) end,
    }
  end,
}

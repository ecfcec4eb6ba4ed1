-- Muon's Newton-Schulz iteration, which takes a gradient's singular values towards 1.
local T = require "tilua"

local A, B, C = 3.4445, -4.7750, 2.0315

---Repeats x = A x + (B g + C g g) x, where g = x x'.
---@param x Tensor no taller than wide, with a norm of at most 1
---@param steps integer
---@param symmetric function computes the products that are symmetric
---@return Tensor
return function(x, steps, symmetric)
  for _ = 1, steps do
    local gram = symmetric(x, x:t())
    local polynomial = symmetric(gram, gram:t(), { epilogue = T.chain():mul(C):add(gram, B) })
    x = T.gemm(polynomial, x, { epilogue = T.chain():add(x, A) })
  end
  return x
end

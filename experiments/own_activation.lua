-- Your own activation, written in Lua and compiled into the product's kernel. Here it is SiLU, so that the built-in
-- step can check it and race it. For a new one, edit `activation` and set `agree = false`: float64 still checks it.
local T = require "tilua"

local function activation(x) return x * T.math.sigmoid(x) end

T.experiment {
  name = "own_activation",
  sweep = { m = 16384, n = 3072, k = 768 },
  quick = { m = 64, n = 96, k = 32 },
  baseline = "built_in",
  case = function(p)
    local x, w = T.randn { p.m, p.k }, T.randn({ p.n, p.k }, { scale = p.k ^ -0.5 })
    local own, built_in = T.chain():map(activation), T.chain():silu()
    return {
      own = function() return T.gemm(x, w:t(), { epilogue = own }) end,
      unfused = function() return T.apply(T.gemm(x, w:t()), built_in) end,
      built_in = function() return T.gemm(x, w:t(), { epilogue = built_in }) end,
    }
  end,
}

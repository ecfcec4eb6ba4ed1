-- An MLP that stays in FP8: the first product's chain quantizes what the second one reads.
local T = require "tilua"

local RUNS, SQUARES = { per = { 1, 128 } }, { per = { 128, 128 } }

T.experiment {
  name = "fp8_mlp",
  sweep = { tokens = { 128, 4096 }, width = 4096, hidden = 14336 },
  quick = { tokens = 8, width = 32, hidden = 128 },
  baseline = "bf16",
  agree = false,
  case = function(p)
    local x = T.randn { p.tokens, p.width }
    local up = T.randn({ 2 * p.hidden, p.width }, { scale = p.width ^ -0.5 })
    local down = T.randn({ p.width, p.hidden }, { scale = p.hidden ^ -0.5 })
    local up8, down8 = { T.quantize(up, SQUARES) }, { T.quantize(down, SQUARES) }
    local function linear(weights, chain, a, a_scale)
      return T.gemm(a, weights[1]:t(), { a_scale = a_scale, b_scale = weights[2]:t(), epilogue = chain })
    end
    local gate = T.chain():swiglu()
    return {
      bf16 = function() return T.gemm(T.gemm(x, up:t(), { epilogue = gate }), down:t()) end,
      fused = function() return linear(down8, nil, linear(up8, gate:quantize(RUNS), T.quantize(x, RUNS))) end,
      apart = function() return linear(down8, nil, T.quantize(linear(up8, gate, T.quantize(x, RUNS)), RUNS)) end,
    }
  end,
}

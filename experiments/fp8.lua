-- What FP8 gains over bf16 on real layers, with scales for blocks as DeepSeek-V3 has them, and with one for a tensor.
local T = require "tilua"

T.experiment {
  name = "fp8",
  sweep = {
    tokens = { 16, 128, 1024, 4096 },
    layer = { { n = 7168, k = 7168 }, { n = 4096, k = 14336 }, { n = 28672, k = 4096 }, { n = 7168, k = 2048 } },
  },
  quick = { tokens = 8, layer = { { n = 16, k = 256 } } },
  baseline = "bf16",
  agree = false, -- fp8_scaling.lua measures how they differ
  case = function(p)
    local x, w = T.randn { p.tokens, p.k }, T.randn({ p.n, p.k }, { scale = p.k ^ -0.5 })
    local function scaled(x_per, w_per, precision)
      local a, a_scale = T.quantize(x, { per = x_per })
      local b, b_scale = T.quantize(w, { per = w_per })
      return function() return T.gemm(a, b:t(), { a_scale = a_scale, b_scale = b_scale:t(), precision = precision }) end
    end
    return {
      bf16 = function() return T.gemm(x, w:t()) end,
      blocks = scaled({ 1, 128 }, { 128, 128 }),
      tensor = scaled("tensor", "tensor"),
      fast = scaled("tensor", "tensor", "fast"),
    }
  end,
}

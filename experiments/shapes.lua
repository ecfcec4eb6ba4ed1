-- Plain products of many shapes, beside cuBLASLt.
--   tilua run experiments/shapes.lua size=1000x2000x3000 operands=f16
local T = require "tilua"

T.experiment {
  name = "shapes",
  sweep = {
    size = { "512x512x512", "1024x1024x1024", "1920x2176x2048", "3072x3072x3072", "5000x3000x2048", "6144x6144x6144",
      "12288x4096x1024", "32x8192x8192", "128x4096x4096", "192x320x50000", "3001x3001x3001" },
    operands = "bf16", -- or f16, f32, tf32
  },
  quick = { size = "24x40x56" },
  baseline = "cublas",
  case = function(p)
    local m, n, k = p.size:match "^(%d+)x(%d+)x(%d+)$"
    assert(m, "size must be MxNxK")
    m, n, k = tonumber(m), tonumber(n), tonumber(k)
    local dtype, precision = p.operands == "tf32" and "f32" or p.operands, p.operands == "tf32" and "tf32" or nil
    local x, w = T.randn({ m, k }, dtype), T.randn({ n, k }, { dtype = dtype, scale = k ^ -0.5 })
    return function() return T.gemm(x, w:t(), { precision = precision }) end
  end,
}

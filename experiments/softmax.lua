-- Softmax over rows of every width, beside a copy of the same tensor: the ceiling, since both read and write it once.
local T = require "tilua"

T.experiment {
  name = "softmax",
  sweep = {
    width = { 64, 256, 1024, 4096, 16384, 32768, 50257, 65536, 131072, 262144, 1048576 },
    dtype = { "bf16", "f32" },
    elements = 2 ^ 28,
  },
  quick = { width = { 64, 1000, 4096 }, elements = 2 ^ 14 },
  baseline = "copy",
  agree = false,
  case = function(p)
    local x = T.randn({ math.ceil(p.elements / p.width), p.width }, p.dtype)
    return {
      softmax = function() return T.softmax(x) end,
      copy = function() return x:clone() end,
    }
  end,
}

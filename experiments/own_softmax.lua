-- Your own CUDA kernel, checked against the built-in softmax and raced against it. Edit own_softmax.cu and run again.
local T = require "tilua"

if T.device() == "cpu" then print "A CUDA kernel needs a GPU, so only the built-in softmax runs here." end

T.experiment {
  name = "own_softmax",
  sweep = { columns = { 1000, 4096, 32768 }, threads = { 128, 1024 }, elements = 2 ^ 26 },
  quick = { columns = 1000, threads = 128, elements = 8000 },
  baseline = "tilua",
  case = function(p)
    local x = T.randn({ math.floor(p.elements / p.columns), p.columns }, "f32")
    local variants = { tilua = function() return T.softmax(x) end }
    if T.device() == "cpu" then return variants end

    local kernel = T.kernel("own_softmax.cu", "softmax", { defines = { THREADS = p.threads } })
    function variants.own()
      local y = T.empty(x.shape, "f32")
      kernel:launch({ grid = x.shape[1], block = p.threads }, x, y, T.i32(p.columns))
      return y
    end
    return variants
  end,
}

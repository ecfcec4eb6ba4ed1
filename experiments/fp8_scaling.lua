-- Error against speed for each way of scaling, on activations in which a few tokens have a few huge channels.
--   tilua report results/fp8_scaling.jsonl --html scaling.html --x us --y error --log-y
local T = require "tilua"

local WAYS = {
  tensor = { "tensor", "tensor" },
  fast = { "tensor", "tensor", precision = "fast" },
  rows = { "row", "row" },
  blocks = { { 1, 128 }, { 128, 128 } },
  runs = { { 1, 128 }, { 1, 128 } },
}

local exact -- the present case's product, without the tokens that have outliers

---@param y Tensor
---@return Tensor
local function ordinary_tokens(y) return y:slice { 4, y.shape[1] }:to "f32" end

T.experiment {
  name = "fp8_scaling",
  sweep = { outlier = { 1, 1e3, 1e5 }, tokens = 4096, n = 4096, k = 4096 },
  quick = { outlier = 1e5, tokens = 8, n = 16, k = 256 },
  baseline = "bf16",
  agree = false,
  metrics = function(_, _, y) return { error = (ordinary_tokens(y) - exact):norm() / exact:norm() } end,
  case = function(p)
    local x, w = T.randn { p.tokens, p.k }, T.randn({ p.n, p.k }, { scale = p.k ^ -0.5 })
    x:slice({ 0, 4 }, { 0, 2 }):copy(T.full({ 1 }, p.outlier))
    exact = ordinary_tokens(T.gemm(x, w:t(), { dtype = "f32" }))
    local variants = { bf16 = function() return T.gemm(x, w:t()) end }
    for name, way in pairs(WAYS) do
      local b, b_scale = T.quantize(w, { per = way[2] })
      variants[name] = function()
        local a, a_scale = T.quantize(x, { per = way[1] })
        return T.gemm(a, b:t(), { a_scale = a_scale, b_scale = b_scale:t(), precision = way.precision })
      end
    end
    return variants
  end,
}

-- A mixture-of-experts layer, forward and backward; layers/moe.lua has its six products. Each is one launch for all
-- experts. cuBLASLt runs them as loops over the experts, and cannot gather, so it gets its rows copied out untimed.
local T = require "tilua"
local moe = require "layers.moe"

---@param x Tensor
---@param positions Tensor
---@return Tensor rows those of x at these positions
local function copy_rows(x, positions)
  local identity = T.zeros({ x.shape[2], x.shape[2] }, x.dtype)
  for i = 0, x.shape[2] - 1 do identity:set(1, i, i) end
  return (T.gemm(x, identity, { gather = positions }))
end

T.experiment {
  name = "moe",
  sweep = {
    pass = { "forward", "backward" }, experts = { 8, 64 }, top = 2, tokens = 8192, width = 1024, hidden = 1024,
    dtype = "bf16",
  },
  quick = { experts = 4, tokens = 32, width = 32, hidden = 16 },
  baseline = "cublas",
  case = function(p)
    local layer = moe.random(p)
    local x, dy = T.randn({ p.tokens, p.width }, p.dtype), T.randn({ p.tokens, p.width }, p.dtype)
    local _, saved = moe.forward(layer, x, layer.tokens)
    local passes = {
      forward = function(input, _, gather) return (moe.forward(layer, input, gather)) end,
      backward = function(input, gradient, gather) return moe.backward(layer, saved, input, gradient, gather) end,
    }
    local pass = assert(passes[p.pass], "pass is forward or backward")
    local variants = { tilua = function() return pass(x, dy, layer.tokens) end }
    if T.device() == "cpu" then return variants end

    local x_rows, dy_rows = copy_rows(x, layer.tokens), copy_rows(dy, layer.tokens)
    function variants.cublas() return T.with({ backend = "cublas" }, pass, x_rows, dy_rows) end
    return variants
  end,
}

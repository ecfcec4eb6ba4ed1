-- An MLP's first layer, act(x w' + bias), in one kernel, beside cuBLASLt.
--   tilua run experiments/mlp.lua m=8192 act=silu
--   tilua run experiments/mlp.lua x=x.npy w=w.npy bias=bias.npy
local T = require "tilua"

local sweep = { m = { 4096, 16384 }, n = 3072, k = 768, act = { "relu", "gelu_tanh", "swiglu" } }
local quick = { m = 64, n = 96, k = 32 }
local file_sizes = {}

---The tensor in the file that the command line names, if it names one. Its sizes then take the place of the sweep's.
---@param name string
---@param axes string[] the names of its last axes
---@return Tensor?
local function load(name, axes)
  local path = T.arg(name)
  if not path then return nil end
  local t = T.load(path, "bf16")
  for i, axis in ipairs(axes) do
    file_sizes[axis], sweep[axis], quick[axis] = t.shape[#t.shape - #axes + i], nil, nil
  end
  sweep[name] = path
  return t
end

local given = { x = load("x", { "m", "k" }), w = load("w", { "n", "k" }), bias = load("bias", { "n" }) }

T.experiment {
  name = "mlp",
  sweep = sweep,
  quick = next(quick) and quick,
  baseline = "cublas",
  case = function(p)
    for axis, size in pairs(file_sizes) do p[axis] = size end
    local x = given.x or T.randn { p.m, p.k }
    local w = given.w or T.randn({ p.n, p.k }, { scale = p.k ^ -0.5 })
    local chain = T.chain():bias(given.bias or T.randn { p.n }):act(p.act)
    return function() return T.gemm(x, w:t(), { epilogue = chain }) end
  end,
}

-- One layer of Llama-3-8B, forward, and forward with backward; layers/llama.lua is the layer.
--   tilua run experiments/llama_layer.lua pass=both deterministic=false
local T = require "tilua"
local llama = require "layers.llama"

T.experiment {
  name = "llama_layer",
  sweep = {
    pass = { "forward", "both" }, batch = 1, seq = 8192, width = 4096, heads = 32, key_heads = 8, hidden = 14336,
    deterministic = true, dtype = "bf16",
  },
  quick = { batch = 2, seq = 24, width = 64, heads = 4, key_heads = 2, hidden = 96 },
  case = function(p)
    local layer, at = llama.random(p), llama.place(p.seq, llama.frequencies(p.width / p.heads, 500000))
    local x, dy = T.randn({ p.batch, p.seq, p.width }, p.dtype), T.randn({ p.batch, p.seq, p.width }, p.dtype)
    local passes = {
      forward = function() return (llama.forward(layer, x, at)) end,
      both = function()
        local y, saved = llama.forward(layer, x, at, { saves = true })
        return y, llama.backward(layer, saved, dy, at, p.deterministic)
      end,
    }
    return (assert(passes[p.pass], "pass is forward or both"))
  end,
}

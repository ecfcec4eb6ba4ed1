-- One MLP of a real GPT-2, beside cuBLASLt. Any GPT-2 checkpoint in the .safetensors format will do, such as
-- model.safetensors of distilbert/distilgpt2 on Hugging Face:
--
--   tilua run experiments/gpt2_mlp.lua model.safetensors layer=0,5 [input=x.npy] [output=y.npy]
--
-- `input` holds activations (tokens, width) to use in place of random ones; `output` saves the last case's result.
local T = require "tilua"

local path = arg[1] or error("give the path of a GPT-2 checkpoint: tilua run gpt2_mlp.lua model.safetensors", 0)
local input, output = T.arg("input", ""), T.arg("output", "")
local prefix = T.contents(path)["transformer.wte.weight"] and "transformer." or ""

T.experiment {
  name = "gpt2_mlp",
  sweep = { layer = 0, tokens = input ~= "" and T.contents(input).shape[1] or { 1024, 16384 }, dtype = "bf16" },
  quick = input == "" and { tokens = 8 } or nil,
  baseline = "cublas",
  case = function(p)
    local function read(name)
      return T.load(path, { name = ("%sh.%d.mlp.%s"):format(prefix, p.layer, name), dtype = p.dtype })
    end
    -- GPT-2 stores its weights as (inputs, outputs), so they need no transpose.
    local up, down = read "c_fc.weight", read "c_proj.weight"
    local activate, finish = T.chain():bias(read "c_fc.bias"):gelu_tanh(), T.chain():bias(read "c_proj.bias")
    local x = input ~= "" and T.load(input, p.dtype) or T.randn({ p.tokens, up.shape[1] }, p.dtype)

    local function mlp() return T.gemm(T.gemm(x, up, { epilogue = activate }), down, { epilogue = finish }) end
    if output ~= "" then T.save(output, mlp()) end
    return mlp
  end,
}

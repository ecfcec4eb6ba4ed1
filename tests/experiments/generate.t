-- experiments/generate.lua. The wanted ids are those that transformers 5.27 decodes greedily in f32.
local T = require "tilua"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"
local json = require "dkjson"
local test = require "tilua.test"

if test.small then test.skip "it runs in processes of its own" end

local function generate(folder, ...)
  local result = cli.run { "run", cli.root .. "/experiments/generate.lua", "model=" .. folder, cwd = cli.folder(),
    env = { TILUA_DEVICE = T.device() }, ... }
  result.ids = result.out:match "([^\n]*)\n$"
  return result
end

local SMALL = { model_type = "llama", vocab_size = 61, hidden_size = 24, intermediate_size = 20, num_hidden_layers = 2,
  num_attention_heads = 4, num_key_value_heads = 2, head_dim = 16 }

local LAYER = {
  { "input_layernorm", 24 }, { "post_attention_layernorm", 24 }, { "self_attn.q_proj", 64, 24 },
  { "self_attn.k_proj", 32, 24 }, { "self_attn.v_proj", 32, 24 }, { "self_attn.o_proj", 24, 64 },
  { "mlp.gate_proj", 20, 24 }, { "mlp.up_proj", 20, 24 }, { "mlp.down_proj", 24, 20 },
}

-- The weights are a formula of their places, so that any program can make them.
local function small_weights()
  local weights, place = {}, 0
  local function add(name, rows, columns)
    local values = {}
    for i = 1, rows * (columns or 1) do
      place = place + 1
      values[i] = math.sin(place * place) / 2 + (columns and 0 or 1)
    end
    weights[name .. ".weight"] = T.tensor(values, "f32"):reshape { rows, columns }
  end
  add("model.embed_tokens", 61, 24)
  add("lm_head", 61, 24)
  add("model.norm", 24)
  for layer = 0, 1 do
    for _, each in ipairs(LAYER) do add(("model.layers.%d.%s"):format(layer, each[1]), unpack(each, 2)) end
  end
  return weights
end

local function save_sharded(folder, weights)
  local shards, map = { ["a.safetensors"] = {}, ["b.safetensors"] = {} }, {}
  for name, t in pairs(weights) do
    map[name] = name:find "mlp" and "a.safetensors" or "b.safetensors"
    shards[map[name]][name] = t
  end
  for file, shard in pairs(shards) do T.save(folder .. "/" .. file, shard) end
  cli.write(folder .. "/model.safetensors.index.json", json.encode { weight_map = map })
end

local function small_model(settings, sharded)
  local folder, config = cli.folder(), {}
  for _, given in ipairs { SMALL, settings } do
    for name, value in pairs(given) do config[name] = value end
  end
  cli.write(folder .. "/config.json", json.encode(config))
  if sharded then save_sharded(folder, small_weights()) else T.save(folder .. "/model.safetensors", small_weights()) end
  return folder
end

local PROMPT = "tokens=5,9,2,47,3,4,8"

for _, case in ipairs {
  { "grouped heads of their own size", {}, "49,22,49,31,28,52,6,28,22,34" },
  { "Llama 3's rope, from shards", { rope_theta = 100, rope_scaling = { rope_type = "llama3", factor = 8,
    low_freq_factor = 1, high_freq_factor = 4, original_max_position_embeddings = 32 } },
    "49,22,49,31,28,18,6,3,9,3", sharded = true },
  { "a linear rope and a tied head", { rope_parameters = { rope_type = "linear", rope_theta = 500, factor = 3 },
    tie_word_embeddings = true }, "53,8,53,8,53,21,49,7,36,21" },
  { "a sliding window", { model_type = "mistral", sliding_window = 5 }, "49,31,45,28,22,24,60,0,22,55" },
} do
  test("a small model with " .. case[1], function()
    local result = generate(small_model(case[2], case.sharded), PROMPT, "new=10", "dtype=f32")
    test.equal(result.ids, case[3], result.err)
    contains(result.out, "tokens a second")
  end)
end

test("one token in, and none, one or two out", function()
  local folder = small_model {}
  for new, ids in pairs { [0] = "", "21", "21,21" } do
    test.equal(generate(folder, "tokens=5", "new=" .. new, "dtype=f32").ids, ids)
  end
end)

test("what cannot be honoured is refused by name", function()
  for message, settings in pairs {
    ['model_type is "gemma"; it can be "llama" or "mistral"'] = { model_type = "gemma" },
    ['rope_scaling.rope_type is "yarn"'] = { rope_scaling = { type = "yarn", factor = 4 } },
    ["attention_bias is true"] = { attention_bias = true },
    ['hidden_act is "gelu"'] = { hidden_act = "gelu" },
    ["quantization_config is"] = { quantization_config = { bits = 4 } },
    ["the checkpoint has no model.layers.2."] = { num_hidden_layers = 3 },
    ["the checkpoint has model.layers.1."] = { num_hidden_layers = 1 },
    ["q_proj.weight has the shape (64, 24), and config.json calls for (32, 24)"] = { head_dim = 8 },
  } do
    local result = generate(small_model(settings), PROMPT)
    test.equal(result.status, 1)
    contains(result.err, message)
  end
  contains(generate(small_model {}, "tokens=1,61").err, "tokens has 61; this model's ids are 0 to 60")
  contains(generate(cli.folder()).err, "is no model's folder")
end)

test("SmolLM2 names the capital of France", function()
  local folder = cli.output [[ls "${HF_HUB_CACHE:-${HF_HOME:-$HOME/.cache/huggingface}/hub}"\
/models--HuggingFaceTB--SmolLM2-135M-Instruct/snapshots/*/model.safetensors 2>/dev/null]]:match "^([^\n]*)/"
  if not folder then test.skip "needs the model: hf download HuggingFaceTB/SmolLM2-135M-Instruct" end
  local question = "tokens=1,9690,198,2,198,1,4093,198,1780,314,260,3575,282,4649,47,2,198,1,520,9531,198"
  for _, dtype in ipairs { "f32", "bf16" } do
    local result = generate(folder, question, "new=6", "dtype=" .. dtype)
    test.equal(result.ids, "504,3575,282,4649,314,7042", result.err)
  end
end)

-- Reads a Llama-family model from a folder, as Hugging Face saves it. What it cannot honour, it refuses by name.
local T = require "tilua"
local json = require "dkjson"
local llama = require "layers.llama"

---@class LlamaModel
---@field embedding Tensor (vocabulary, width)
---@field layers LlamaLayer[]
---@field norm Tensor
---@field head Tensor (vocabulary, width)
---@field eps number
---@field frequencies number[]

---The values that a setting may have, beside being absent.
local HONOURED = {
  model_type = { "llama", "mistral" }, hidden_act = { "silu" }, attention_bias = { false }, mlp_bias = { false },
  partial_rotary_factor = { 1 }, rope_interleaved = { false }, quantization_config = {},
}

---@param format string
---@param ... any
local function refuse(format, ...) error(format:format(...), 0) end

---@param name string
---@param value any
---@param choices any[]
local function expect_among(name, value, choices)
  local shown = {}
  for i, choice in ipairs(choices) do
    if value == choice then return end
    shown[i] = json.encode(choice)
  end
  if value == nil then return end
  refuse("config.json: %s is %s; it can be %s", name, json.encode(value),
    #shown > 0 and table.concat(shown, " or ") or "absent")
end

---@param settings table
---@param name string
---@param default? number
---@return number
local function positive(settings, name, default)
  local value = settings[name] or default
  if type(value) ~= "number" or value <= 0 then
    refuse("config.json: %s is %s; it must be a positive number", name, json.encode(value))
  end
  return value
end

---@param folder string
---@return table
local function read_config(folder)
  local file, problem = io.open(folder .. "/config.json")
  if not file then refuse("model=%s is no model's folder: %s", folder, problem) end
  local config, _, why = json.decode(file:read "*a" or "")
  file:close()
  if type(config) ~= "table" then refuse("config.json: %s", why or "it must hold an object") end
  for name, choices in pairs(HONOURED) do expect_among(name, config[name], choices) end
  return config
end

---Llama 3 slows the pairs that turn less than `low_freq_factor` times over its first context, leaves those that turn
---more than `high_freq_factor` times, and blends those between.
---@param frequency number
---@param rope table
---@return number share that is not slowed
local function llama3_share(frequency, rope)
  local turns = positive(rope, "original_max_position_embeddings") * frequency / (2 * math.pi)
  local low, high = positive(rope, "low_freq_factor"), positive(rope, "high_freq_factor")
  return math.max(0, math.min(1, (turns - low) / (high - low)))
end

---@param config table
---@param head_size integer
---@return number[]
local function frequencies_of(config, head_size)
  local name = config.rope_scaling and "rope_scaling" or "rope_parameters"
  local rope = config[name] or {}
  local kind = rope.rope_type or rope.type or "default"
  expect_among(name .. ".rope_type", kind, { "default", "linear", "llama3" })
  expect_among(name .. ".partial_rotary_factor", rope.partial_rotary_factor, { 1 })
  local frequencies = llama.frequencies(head_size, positive(rope, "rope_theta", config.rope_theta or 10000))
  for i, frequency in ipairs(kind ~= "default" and frequencies or {}) do
    local share = kind == "llama3" and llama3_share(frequency, rope) or 0
    frequencies[i] = frequency * (share + (1 - share) / positive(rope, "factor"))
  end
  return frequencies
end

---@param folder string
---@param dtype string
---@return table<string, Tensor> left those that have not been taken
---@return fun(name: string, ...: integer): Tensor take
local function read_weights(folder, dtype)
  local whole = folder .. "/model.safetensors"
  local file = io.open(whole)
  if file then file:close() end
  local left = T.load(file and whole or whole .. ".index.json", dtype)
  return left, function(name, ...)
    local t, wanted = left[name .. ".weight"], table.concat({ ... }, ", ")
    if not t then refuse("the checkpoint has no %s.weight", name) end
    if table.concat(t.shape, ", ") ~= wanted then
      refuse("%s.weight has the shape %s, and config.json calls for (%s)", name, tostring(t.shape), wanted)
    end
    left[name .. ".weight"] = nil
    return t
  end
end

---@param s table the model's sizes and settings
---@param take fun(name: string, ...: integer): Tensor
---@param number integer
---@return LlamaLayer
local function read_layer(s, take, number)
  local function weight(name, ...) return take(("model.layers.%d.%s"):format(number, name), ...) end
  local function heads(name, count) return weight("self_attn." .. name, count * s.head_size, s.width) end
  local function gate(name) return weight("mlp." .. name, s.hidden, s.width):reshape { s.hidden, 1, s.width } end
  return {
    heads = s.heads, key_heads = s.key_heads, eps = s.eps, window = s.window,
    attention_norm = weight("input_layernorm", s.width), mlp_norm = weight("post_attention_layernorm", s.width),
    qkv = T.cat { heads("q_proj", s.heads), heads("k_proj", s.key_heads), heads("v_proj", s.key_heads) },
    output = weight("self_attn.o_proj", s.width, s.heads * s.head_size),
    gate_up = T.cat({ gate "gate_proj", gate "up_proj" }, 1):reshape { -1, s.width },
    down = weight("mlp.down_proj", s.width, s.hidden),
  }
end

---@param config table
---@return table
local function settings_of(config)
  local s = { width = positive(config, "hidden_size"), hidden = positive(config, "intermediate_size"),
    heads = positive(config, "num_attention_heads"), vocabulary = positive(config, "vocab_size"),
    depth = positive(config, "num_hidden_layers"), eps = positive(config, "rms_norm_eps", 1e-6) }
  s.key_heads = positive(config, "num_key_value_heads", s.heads)
  s.head_size = positive(config, "head_dim", math.floor(s.width / s.heads))
  s.window = config.model_type == "mistral" and config.sliding_window and positive(config, "sliding_window") or nil
  return s
end

---@param folder string
---@param dtype string
---@return LlamaModel
return function(folder, dtype)
  local config = read_config(folder)
  local s = settings_of(config)
  local model = { layers = {}, eps = s.eps, frequencies = frequencies_of(config, s.head_size) }
  local left, take = read_weights(folder, dtype)
  model.embedding, model.norm = take("model.embed_tokens", s.vocabulary, s.width), take("model.norm", s.width)
  model.head = config.tie_word_embeddings and model.embedding or take("lm_head", s.vocabulary, s.width)
  for i = 1, s.depth do model.layers[i] = read_layer(s, take, i - 1) end
  for name in pairs(left) do
    if name ~= "lm_head.weight" and not name:find "rotary_emb%.inv_freq$" then
      refuse("the checkpoint has %s, for which a Llama model has no use", name)
    end
  end
  return model
end

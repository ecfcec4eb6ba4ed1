-- A Llama layer: rmsnorm, QKV, rope, causal attention, output and residual; rmsnorm, SwiGLU, down and residual. The
-- gate, its gradient and both residuals run in the chains of the products.
local T = require "tilua"

---Weights are stored (outputs, inputs).
---@class LlamaLayer
---@field heads integer
---@field key_heads integer
---@field eps number
---@field window? integer how many keys a query sees, itself among them
---@field attention_norm Tensor
---@field qkv Tensor the rows of q's heads, then of k's, then of v's
---@field output Tensor
---@field mlp_norm Tensor
---@field gate_up Tensor the rows of gate and of up alternate
---@field down Tensor

---Where the rows of x lie in their sequences. Without a cache they are the first.
---@class LlamaPlace
---@field cos Tensor
---@field sin Tensor
---@field positions? Tensor (rows)
---@field lengths? Tensor (batch): of the sequences, with these rows

local llama = {}

---@param p { width: integer, heads: integer, key_heads: integer, hidden: integer, dtype: string? }
---@return LlamaLayer
function llama.random(p)
  local function matrix(outputs, inputs)
    return T.randn({ outputs, inputs }, { dtype = p.dtype, scale = inputs ^ -0.5 })
  end
  return {
    heads = p.heads, key_heads = p.key_heads, eps = 1e-5,
    attention_norm = T.rand({ p.width }, p.dtype) + 0.5, mlp_norm = T.rand({ p.width }, p.dtype) + 0.5,
    qkv = matrix((p.heads + 2 * p.key_heads) * p.width / p.heads, p.width), output = matrix(p.width, p.width),
    gate_up = matrix(2 * p.hidden, p.width), down = matrix(p.width, p.hidden),
  }
end

---The angle by which each pair of a head's columns turns from one position to the next.
---@param head_size integer
---@param theta number
---@return number[]
function llama.frequencies(head_size, theta)
  local frequencies = {}
  for i = 1, head_size / 2 do frequencies[i] = theta ^ (-2 * (i - 1) / head_size) end
  return frequencies
end

---@param length integer
---@param frequencies number[]
---@return LlamaPlace
function llama.place(length, frequencies)
  local function tabulate(f)
    local values = {}
    for position = 0, length - 1 do
      for _, frequency in ipairs(frequencies) do values[#values + 1] = f(position * frequency) end
    end
    return T.tensor(values, "f32"):reshape { length, #frequencies }
  end
  return { cos = tabulate(math.cos), sin = tabulate(math.sin) }
end

---@param layer LlamaLayer
---@return integer
local function head_size(layer) return layer.output.shape[2] / layer.heads end

---Room for the keys and then the values: (batch, 2 key heads, capacity, head size).
---@param layer LlamaLayer
---@param batch integer
---@param capacity integer
---@return Tensor
function llama.cache(layer, batch, capacity)
  return T.zeros({ batch, 2 * layer.key_heads, capacity, head_size(layer) }, layer.qkv.dtype)
end

---A view of (tokens, heads × size) as (batch, heads, rows, size).
---@param layer LlamaLayer
---@param batch integer
---@param t Tensor
---@return Tensor
local function by_head(layer, batch, t)
  return t:reshape { batch, t.shape[1] / batch, -1, head_size(layer) }:permute(0, 2, 1, 3)
end

---@param layer LlamaLayer
---@param heads Tensor
---@return Tensor q, Tensor kv
local function split_queries(layer, heads)
  return heads:slice({}, { 0, layer.heads }), heads:slice({}, { layer.heads })
end

---@param layer LlamaLayer
---@param kv Tensor
---@return Tensor k, Tensor v
local function split_keys(layer, kv) return kv:slice({}, { 0, layer.key_heads }), kv:slice({}, { layer.key_heads }) end

---@param layer LlamaLayer
---@return table
local function attention_options(layer) return { causal = true, window = layer.window and { layer.window - 1, 0 } } end

---@param layer LlamaLayer
---@param x Tensor (tokens, width)
---@param batch integer
---@param at LlamaPlace
---@param cache? Tensor
---@param s table gains what the gradient needs
---@return Tensor
local function attend(layer, x, batch, at, cache, s)
  s.attention_input = T.rmsnorm(x, { weight = layer.attention_norm, eps = layer.eps })
  local heads = by_head(layer, batch, T.gemm(s.attention_input, layer.qkv:t()))
  local qk = heads:slice({}, { 0, layer.heads + layer.key_heads })
  T.rope(qk, at.cos, at.sin, { positions = at.positions, out = qk })
  local q, kv = split_queries(layer, heads)
  if cache then T.index_copy(cache:permute(2, 0, 1, 3), at.positions, kv:permute(2, 0, 1, 3)) end
  s.q, s.k, s.v = q, split_keys(layer, cache or kv)
  s.attended = T.empty({ x.shape[1], layer.output.shape[2] }, x.dtype)
  local o = attention_options(layer)
  o.kv_lengths, o.out = at.lengths, by_head(layer, batch, s.attended)
  s.out, s.lse = T.attention(s.q, s.k, s.v, o)
  return (T.gemm(s.attended, layer.output:t(), { epilogue = T.chain():add(x) }))
end

---@param layer LlamaLayer
---@param x Tensor (batch, rows, width)
---@param at LlamaPlace
---@param o? { cache: Tensor?, saves: boolean? }
---@return Tensor y
---@return table saved for the backward pass, if it `saves`
function llama.forward(layer, x, at, o)
  local s, gate = { x = x:reshape { -1, x.shape[3] } }, o and o.saves and T.chain():keep() or T.chain()
  s.middle = attend(layer, s.x, x.shape[1], at, o and o.cache, s)
  s.mlp_input = T.rmsnorm(s.middle, { weight = layer.mlp_norm, eps = layer.eps })
  local hidden, pre = T.gemm(s.mlp_input, layer.gate_up:t(), { epilogue = gate:swiglu() })
  s.pre = pre
  return T.gemm(hidden, layer.down:t(), { epilogue = T.chain():add(s.middle) }):reshape(x.shape), s
end

---The gradient of the QKV product's result.
---@param layer LlamaLayer
---@param s table
---@param dattended Tensor
---@param at LlamaPlace
---@param deterministic boolean?
---@return Tensor
local function attend_backward(layer, s, dattended, at, deterministic)
  local batch, o = s.q.shape[1], attention_options(layer)
  o.deterministic = deterministic
  local dq, dk, dv = T.attention_backward(by_head(layer, batch, dattended), s.q, s.k, s.v, s.out, s.lse, o)
  local dqkv = T.empty({ dattended.shape[1], layer.qkv.shape[1] }, dattended.dtype)
  local to_q, to_kv = split_queries(layer, by_head(layer, batch, dqkv))
  local to_k, to_v = split_keys(layer, to_kv)
  T.rope(dq, at.cos, at.sin, { inverse = true, out = to_q })
  T.rope(dk, at.cos, at.sin, { inverse = true, out = to_k })
  to_v:copy(dv)
  return dqkv
end

---@param layer LlamaLayer
---@param s table what a forward pass with no cache has saved
---@param dy Tensor (batch, rows, width)
---@param at LlamaPlace
---@param deterministic? boolean as for T.attention_backward
---@return Tensor dx
---@return table<string, Tensor> gradients of the weights, by their names
function llama.backward(layer, s, dy, at, deterministic)
  local d, dout = {}, dy:reshape(s.x.shape)
  local dpre, hidden = T.gemm(dout, layer.down, { epilogue = T.chain():dact("swiglu", s.pre) })
  d.down, d.gate_up = T.gemm(dout:t(), hidden), T.gemm(dpre:t(), s.mlp_input)
  local dmiddle, dx
  dmiddle, d.mlp_norm = T.rmsnorm_backward(T.gemm(dpre, layer.gate_up), s.middle,
    { weight = layer.mlp_norm, eps = layer.eps, residual = dout })
  local dqkv = attend_backward(layer, s, T.gemm(dmiddle, layer.output), at, deterministic)
  d.output, d.qkv = T.gemm(dmiddle:t(), s.attended), T.gemm(dqkv:t(), s.attention_input)
  dx, d.attention_norm = T.rmsnorm_backward(T.gemm(dqkv, layer.qkv), s.x,
    { weight = layer.attention_norm, eps = layer.eps, residual = dmiddle })
  return dx:reshape(dy.shape), d
end

return llama

-- T.attention and T.attention_backward. Their rules are in src/ops/attention.
local arguments = require "tilua.ops.arguments"
local request = require "tilua.ops.request"

local C = require("tilua.base.native").C

local attention = {}

local OPTIONS = { "scale", "causal", "window", "layout", "block_indices", "block", "score", "sinks", "q_offsets",
  "kv_offsets", "kv_lengths", "pages", "deterministic", "batch_invariant", "backend", "config" }

local forward_options = arguments.reader("attention", "tl_attention_options", { "out", unpack(OPTIONS) })

---@param q Tensor
---@param k Tensor
---@param v Tensor
---@param o? table
---@return Tensor out
---@return Tensor lse
function attention.attention(q, k, v, o)
  local r = request.start "attention"
  return r:serve(C.tl_request_attention(r.c, r:dense("q", q), r:dense("k", k), r:dense("v", v), forward_options(r, o)))
end

local backward_options = arguments.reader("attention_backward", "tl_attention_options", OPTIONS)

---@param dout Tensor
---@param q Tensor
---@param k Tensor
---@param v Tensor
---@param out Tensor
---@param lse Tensor
---@param o? table
---@return Tensor dq
---@return Tensor dk
---@return Tensor dv
---@return Tensor? dsinks
function attention.attention_backward(dout, q, k, v, out, lse, o)
  local r = request.start "attention_backward"
  return r:serve(C.tl_request_attention_backward(r.c, r:dense("dout", dout), r:dense("q", q), r:dense("k", k),
    r:dense("v", v), r:dense("out", out), r:dense("lse", lse), backward_options(r, o)))
end

return attention

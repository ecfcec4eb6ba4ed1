-- T.gemm, T.gemm_symmetric, T.gemm_backward and T.apply. Their rules are in src/ops/gemm.
local arguments = require "tilua.ops.arguments"
local chain = require "tilua.ops.chain"
local errors = require "tilua.base.errors"
local request = require "tilua.ops.request"

local C = require("tilua.base.native").C

local gemm = {}

local gemm_options = arguments.reader("gemm", "tl_gemm_options", { "epilogue", "dtype", "out", "accumulate",
  "m_offsets", "k_offsets", "gather", "batch_order", "layout", "precision", "batch_invariant", "backend", "config",
  "a_scale", "b_scale" })

---@param a Operand
---@param b Operand
---@param o? table
---@return Operand ... the chain's final value, then what it kept
function gemm.gemm(a, b, o)
  local r = request.start "gemm"
  return r:serve(C.tl_request_gemm(r.c, r:operand("a", a), r:operand("b", b), gemm_options(r, o)))
end

local symmetric_options = arguments.reader("gemm_symmetric", "tl_symmetric_options",
  { "epilogue", "dtype", "out", "precision", "backend", "config" })

---@param a Tensor
---@param b? Tensor|table a:t() if left out
---@param o? table
---@return Tensor ...
function gemm.gemm_symmetric(a, b, o)
  if o == nil and errors.describe(b) == "a table" then b, o = nil, b end
  local r = request.start "gemm_symmetric"
  local left, right = r:dense("a", a), b ~= nil and r:dense("b", b) or nil
  return r:serve(C.tl_request_gemm_symmetric(r.c, left, right, symmetric_options(r, o)))
end

local backward_options = arguments.reader("gemm_backward", "tl_gemm_backward_options",
  { "m_offsets", "k_offsets", "gather", "dtype", "precision", "backend" })

---@param grad Operand
---@param a Operand
---@param b Operand
---@param o? table
---@return Operand da
---@return Operand db
function gemm.gemm_backward(grad, a, b, o)
  local r = request.start "gemm_backward"
  return r:serve(C.tl_request_gemm_backward(r.c, r:operand("grad", grad), r:operand("a", a), r:operand("b", b),
    backward_options(r, o)))
end

local apply_options = arguments.reader("apply", "tl_apply_options", { "dtype", "out", "backend" })

---@param x Tensor
---@param steps Chain
---@param o? table
---@return Tensor ...
function gemm.apply(x, steps, o)
  if not chain.is(steps) then errors.raise("apply: expected a chain, got %s", errors.describe(steps)) end
  local r = request.start "apply"
  return r:serve(C.tl_request_apply(r.c, r:dense("x", x), r:chain("the chain", steps), apply_options(r, o)))
end

return gemm

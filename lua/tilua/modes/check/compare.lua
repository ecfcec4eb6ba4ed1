-- T.compare and T.assert_close: two tensors, with no reference to say how far apart they may be.
local create = require "tilua.ops.create"
local dispatch = require "tilua.ops.dispatch"
local errors = require "tilua.base.errors"
local judge = require "tilua.modes.check.judge"
local options = require "tilua.base.options"
local scale = require "tilua.modes.check.scale"
local shape = require "tilua.tensor.shape"
local sparse = require "tilua.tensor.sparse"
local tensor = require "tilua.tensor"
local verdict = require "tilua.modes.check.verdict"

---@class Tolerance
---@field rtol? number
---@field atol? number

-- The default rtol by dtype; twice as much of the scale of `want` is allowed besides. The 16-bit ones leave room for a
-- few roundings on each side, and f32's for the tensor cores' truncating sums.
local RTOL = { bf16 = 2 ^ -6, f16 = 2 ^ -9, f32 = 2 ^ -13, f64 = 2 ^ -40, i32 = 0, i64 = 0,
  e4m3 = 2 ^ -3, e5m2 = 2 ^ -2 }

local compare = {}

---@param op string
---@param rtol any
---@param atol any
---@return Tolerance? nil for the default
function compare.tolerance(op, rtol, atol)
  for name, value in pairs { rtol = rtol, atol = atol } do
    if type(value) ~= "number" or value < 0 or value - value ~= 0 then
      errors.raise("%s: %s must be a finite number, 0 or more; got %s", op, name, errors.describe(value))
    end
  end
  return (rtol or atol) and { rtol = rtol or 0, atol = atol or 0 }
end

---@param got Tensor
---@param want Tensor
---@return Verdict
local function judge_by_scale(got, want)
  local rtol = RTOL[got.dtype]
  if rtol == 0 or tensor.count(want) == 0 then return judge.tensors(got, want, {}) end
  return judge.tensors(got, want, scale.bounds(scale.of(want), { rtol = rtol, atol = 2 * rtol, rounds = true }))
end

---Two dense tensors that stand for `got` and `want`. Anything else passes through.
---@param got any
---@param want any
---@return any got
---@return any want
function compare.densify(got, want)
  local got_sparse, want_sparse = sparse.is_sparse(got), sparse.is_sparse(want)
  if got_sparse and want_sparse and got.layout == want.layout and got.transposed == want.transposed then
    return got.values, want.values
  end
  if type(got) == "number" and type(want) == "number" then
    local exact = { dtype = "f64", device = "cpu" }
    return create.tensor({ got }, exact), create.tensor({ want }, exact)
  end
  return got_sparse and got:to_dense() or got, want_sparse and want:to_dense() or want
end

---@param got Tensor
---@param want Tensor of the same shape
---@param tolerance Tolerance?
---@return Verdict
local function judge_dense(got, want, tolerance)
  if want.device ~= got.device then want = want:to(got.device) end
  return tolerance and judge.tensors(got, want, tolerance) or judge_by_scale(got, want)
end

---@param op string
---@return fun(got: Tensor, want: Tensor, o: Tolerance?): Verdict
local function comparer(op)
  local read_options = options.reader(op, { "rtol", "atol" })
  return function(got, want, o)
    o = read_options(o)
    local tolerance = compare.tolerance(op, o.rtol, o.atol)
    tensor.expect(op, "got", sparse.is_sparse(got) and got.values or got)
    tensor.expect(op, "want", sparse.is_sparse(want) and want.values or want)
    got, want = dispatch.plainly(compare.densify, got, want)
    if not shape.equal(got.dims, want.dims) then
      errors.raise("%s: got has shape %s and want has shape %s; they must be the same", op, shape.format(got.dims),
        shape.format(want.dims))
    end
    return dispatch.plainly(judge_dense, got, want, tolerance)
  end
end

compare.compare = comparer "compare"

local compare_for_assertion = comparer "assert_close"

---@param got Tensor
---@param want Tensor
---@param o? Tolerance
---@return Verdict
function compare.assert_close(got, want, o)
  return verdict.insist("assert_close", compare_for_assertion(got, want, o))
end

return compare

-- T.compare and T.assert_close: two tensors, or whatever two functions returned, with no reference to say how far
-- apart they may be.
local T = require "tilua"
local dispatch = require "tilua.dispatch"
local errors = require "tilua.errors"
local judge = require "tilua.modes.judge"
local native = require "tilua.native"
local options = require "tilua.options"
local shape = require "tilua.shape"
local sparse = require "tilua.sparse"
local tensor = require "tilua.tensor"
local verdict = require "tilua.modes.verdict"

---@class Tolerance
---@field rtol? number
---@field atol? number

-- The default rtol by dtype; twice as much of the scale of `want` is allowed besides. The 16-bit ones leave room for a
-- few roundings on each side, and f32's for the tensor cores' truncating sums.
local RTOL = { bf16 = 2 ^ -6, f16 = 2 ^ -9, f32 = 2 ^ -13, f64 = 2 ^ -40, i32 = 0, i64 = 0 }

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

---The mean of `squares` along one axis, broadcast back to its shape.
---@param squares Tensor
---@param axis integer from 1
---@return Tensor
local function means_along(squares, axis)
  local means = squares:sum(axis - 1) / squares.dims[axis]
  local steps = { unpack(means.steps) }
  table.insert(steps, axis, 0)
  return tensor.view(means, squares.dims, steps, means.offset)
end

---An element's error grows with the terms that were summed to make it, and the element's row and column tell their size
---better than it does itself.
---@param got Tensor
---@param want Tensor
---@param op? string
---@param output? integer
---@return Verdict
local function judge_by_scale(got, want, op, output)
  local count, rank, rtol = tensor.count(want), #want.dims, RTOL[got.dtype]
  if rtol == 0 or count == 0 then return judge.tensors(got, want, {}, op, output) end
  local squares = tensor.allocate(want.dims, "f64", want.device)
  native.check(native.C.tl_finite_squares(tensor.c_view(squares), tensor.c_view(want)), "compare")
  local bounds = { rtol = rtol, atol = 2 * rtol, rounds = true }
  local mean_square = squares:sum() / count
  local rows, columns
  if rank > 1 then rows, columns = means_along(squares, rank), means_along(squares, rank - 1) end
  squares:free()
  if rows and columns then
    bounds.rows, bounds.columns, bounds.mean_square = tensor.c_view(rows), tensor.c_view(columns), mean_square
  else
    bounds.atol = bounds.atol * math.sqrt(mean_square)
  end
  local outcome = judge.tensors(got, want, bounds, op, output)
  native.keep(rows)
  native.keep(columns)
  return outcome
end

---Two dense tensors that stand for `got` and `want`. Anything else passes through.
---@param got any
---@param want any
---@return any got
---@return any want
local function densify(got, want)
  local got_sparse, want_sparse = sparse.is_sparse(got), sparse.is_sparse(want)
  if got_sparse and want_sparse and got.layout == want.layout and got.transposed == want.transposed then
    return got.values, want.values
  end
  if type(got) == "number" and type(want) == "number" then
    return T.tensor({ got }, { dtype = "f64", device = "cpu" }), T.tensor({ want }, { dtype = "f64", device = "cpu" })
  end
  return got_sparse and got:to_dense() or got, want_sparse and want:to_dense() or want
end

---@param got Tensor
---@param want Tensor of the same shape
---@param tolerance Tolerance?
---@param op? string
---@param output? integer
---@return Verdict
local function judge_dense(got, want, tolerance, op, output)
  if want.device ~= got.device then want = want:to(got.device) end
  if tolerance then return judge.tensors(got, want, tolerance, op, output) end
  return judge_by_scale(got, want, op, output)
end

local RESULT = "the result against the reference's"

-- A Lua number has no dtype, and most likely sums up 16-bit data.
local NUMBER_TOLERANCE = { rtol = RTOL.bf16, atol = 0 }

---@param got any
---@param want any
---@param tolerance Tolerance?
---@param output integer?
---@return Verdict
local function judge_values(got, want, tolerance, output)
  if errors.describe(got) == "a table" and errors.describe(want) == "a table" then
    local outcome = verdict.none()
    for key, value in pairs(want) do
      outcome = verdict.join(outcome, judge_values(got[key], value, tolerance, output or key))
    end
    return outcome
  end
  tolerance = tolerance or type(got) == "number" and NUMBER_TOLERANCE or nil
  got, want = densify(got, want)
  if not (tensor.is(got) and tensor.is(want)) then
    if got == want then return verdict.none() end
    return verdict.failure(RESULT, "got %s where it has %s", errors.describe(got), errors.describe(want))
  elseif not shape.equal(got.dims, want.dims) then
    return verdict.failure(RESULT, "got shape %s where it has %s", shape.format(got.dims), shape.format(want.dims))
  end
  return judge_dense(got, want, tolerance, RESULT, output)
end

---Holds what one function returned to what another did. Results that the second lacks are let be.
---@param got any[]
---@param want any[]
---@param tolerance Tolerance?
---@return Verdict
function compare.results(got, want, tolerance)
  local outcome = dispatch.plainly(judge_values, got, want, tolerance)
  if outcome.failed or outcome.tensors > 0 then return outcome end
  return verdict.failure(RESULT, "the reference returned no tensor or number to compare with")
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
    got, want = dispatch.plainly(densify, got, want)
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

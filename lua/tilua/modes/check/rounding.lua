-- Whether rounding explains the difference between two tensors. Limits count in a unit u, the largest relative error
-- of one rounding. The typical one is 0.4 u, and independent roundings add as squares.
local ffi = require "ffi"
local judge = require "tilua.modes.check.judge"
local scale = require "tilua.modes.check.scale"
local tensor = require "tilua.tensor"
local verdict = require "tilua.modes.check.verdict"

local ELEMENT = 6 -- seven standard deviations of four roundings
local OUTLIERS, OUTLYING = 2 ^ -18, 2 -- the share that may pass that, and by what factor: large terms sometimes cancel
local MEAN = 1.5 -- a dozen roundings; or one that all elements share, of a common factor say, and a few more
local LEAST_NORMAL_F16 = 2 ^ -14 -- below this, f16's errors stop shrinking

---@class Units
---@field noise number for errors that differ from element to element
---@field bias number for an error that all share

local rounding = {}

---The unit for each dtype. Those of f32 and f64 leave room for long sums, which tensor cores truncate.
---@type table<string, number>
rounding.UNIT = { bf16 = 2 ^ -8, f16 = 2 ^ -11, f32 = 2 ^ -14, f64 = 2 ^ -41, e4m3 = 2 ^ -4, e5m2 = 2 ^ -3 }

---The limit on a mean over n elements, in units. It meets the limit on one element at n = 1.
---@param n number
---@return number
local function limit_over(n) return MEAN + (ELEMENT - MEAN) / math.sqrt(n) end

---A way in which the errors, taken together, use up a limit.
---@alias Excess { ratio: number, text: string }

---@param squares Tensor of each error over its bound
---@param axis integer? from 1; nil for the whole tensor
---@param unit number
---@return Excess
local function noise_along(squares, axis, unit)
  local n, sum, place = tensor.count(squares), nil, "its errors"
  if axis then
    local sums = squares:sum(axis - 1)
    local worst = judge.tensors(sums, sums * 0, { atol = 1 })
    local position = { unpack(worst.position) }
    table.insert(position, axis, ":")
    n, sum, place = squares.dims[axis], worst.got, ("the errors at (%s)"):format(table.concat(position, ", "))
  end
  local size, limit = ELEMENT * unit * math.sqrt((sum or squares:sum()) / n), limit_over(n) * unit
  return { ratio = size / limit, text = ("%s are %.2g%% of the values, where rounding explains %.2g%%"):format(place,
    100 * size, 100 * limit) }
end

---Fits the error as a multiple of the values, and as a constant. Where a few large values make up most of the sum of
---squares, few roundings are averaged.
---@param totals any a tl_totals
---@param mean_square number
---@param unit number
---@return Excess scaled
---@return Excess shifted
local function bias(totals, mean_square, unit)
  local function excess(size, n, format)
    return { ratio = math.abs(size) / (limit_over(n) * unit), text = format:format(100 * size) }
  end
  local sum_of_squares = math.max(totals.want_squared, totals.count * mean_square)
  local weighty = math.min(totals.count, sum_of_squares ^ 2 / totals.want_fourth)
  return excess(totals.error_by_want / sum_of_squares, weighty, "as a whole it is wrong by a factor of %+.2g%%"),
    excess(totals.error / math.sqrt(totals.count * sum_of_squares), totals.count,
      "as a whole it is shifted by %+.2g%% of the values")
end

---Holds each element, each row, each column and the whole to its limit.
---@param got Tensor of a float dtype, and not empty
---@param want Tensor of the same shape and device
---@param units Units
---@param op string
---@param output integer?
---@return Verdict
---@return number noise the least unit of noise under which the errors would pass, if the verdict is ok
function rounding.explains(got, want, units, op, output)
  local size, squares = scale.of(want), tensor.allocate(want.dims, "f64", want.device)
  if got.dtype == "f16" or want.dtype == "f16" then
    size.mean_square = math.max(size.mean_square, LEAST_NORMAL_F16 ^ 2)
  end
  local bound, rank = ELEMENT * units.noise, #want.dims
  local bounds = scale.bounds(size, { rtol = bound, atol = bound, larger = true,
    squares = ffi.cast("double*", tensor.pointer(squares)) })
  local finding = judge.find(got, want, bounds, op)
  local worst = finding.ratio
  if finding.wrong > 0 and tonumber(finding.wrong) <= OUTLIERS * tensor.count(got) and worst <= OUTLYING then
    finding.wrong, finding.ratio, finding.bound = 0, worst / OUTLYING, finding.bound * OUTLYING
  end
  local outcome, excesses = judge.verdict(finding, got, op, output), {}
  if not outcome.failed and worst > 0 then
    excesses = { bias(finding.totals, size.mean_square, units.bias) }
    for i = 1, rank > 1 and 3 or 1 do
      excesses[2 + i] = noise_along(squares, i > 1 and rank + 2 - i or nil, units.noise)
      worst = math.max(worst, excesses[2 + i].ratio)
    end
  end
  squares:free()
  for _, excess in ipairs(excesses) do
    if excess.ratio > 1 then return verdict.overrule(outcome, excess.ratio, excess.text), math.huge end
  end
  return outcome, worst * units.noise
end

return rounding

-- The numbers that are logged beside a variant's time: its error against the reference, and the script's own.
local compare = require "tilua.modes.check.compare"
local dispatch = require "tilua.ops.dispatch"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local judge = require "tilua.modes.check.judge"
local results = require "tilua.modes.check.results"
local shape = require "tilua.tensor.shape"
local tensor = require "tilua.tensor"
local values = require "tilua.report.values"

---@alias Metrics table<string, number>

local metrics = {}

---@param op string
---@param given any
---@return Metrics a copy
function metrics.read(op, given)
  if given ~= nil and not values.is_data(given) then
    errors.raise("%s: metrics must give named numbers, as in { loss = 0.5 }; got %s", op, errors.describe(given))
  end
  local numbers = {}
  for name, value in pairs(given or {}) do
    if type(name) ~= "string" or name == "" or not shape.number(value) then
      errors.raise("%s: a metric must be name = number, got %s = %s", op, errors.describe(name), errors.describe(value))
    end
    numbers[name] = shape.number(value)
  end
  return numbers
end

---‖got − want‖ / ‖want‖, in float64. An infinity or a NaN counts for nothing where both have it, and is otherwise an
---infinite error.
---@param got any
---@param want any
---@return number? nil unless they are numbers, or tensors of one shape
local function relative_error(got, want)
  got, want = compare.densify(got, want)
  if not (tensor.is(got) and tensor.is(want) and shape.equal(got.dims, want.dims)) then return nil end
  if tensor.count(want) == 0 then return 0 end
  if want.device ~= got.device then want = want:to(got.device) end
  local squares = tensor.allocate(want.dims, "f64", want.device)
  local finding = judge.find(got, want, { atol = 1, squares = ffi.cast("double*", tensor.pointer(squares)) })
  local sum = squares:sum()
  squares:free()
  return sum > 0 and math.sqrt(sum / finding.totals.want_squared) or 0
end

---The largest over the reference's results, so that one of a small scale is not hidden by the others.
---@param own Trial
---@param reference Trial
---@return number? nil if the results do not correspond
function metrics.rel_error(own, reference)
  local largest
  for path, want in pairs(reference.timed.results) do
    if type(want) == "number" or results.elements(want) then
      local found = dispatch.plainly(relative_error, own.timed.results[path], want)
      if not found then return nil end
      largest = math.max(largest or 0, found)
    end
  end
  return largest
end

---What a variant returned, with each tensor as its checked call left it. Its own may have been put back since, or
---written by another variant.
---@param own Trial
---@return any ...
function metrics.results(own)
  local timed, copies = assert(own.timed), {}
  for path, value in pairs(timed.returned) do
    if results.elements(value) then copies[value] = timed.results[path] end
  end
  local function restored(value)
    if not values.is_data(value) then return copies[value] or value end
    local copy = {}
    for key, field in pairs(value) do copy[key] = restored(field) end
    return copy
  end
  return unpack(restored(own.returned), 1, table.maxn(own.returned))
end

return metrics

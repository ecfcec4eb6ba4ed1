-- T.check: runs a function with each op in it held to its float64 reference, on that op's own inputs.
local bits = require "tilua.modes.bits"
local compare = require "tilua.modes.compare"
local dispatch = require "tilua.dispatch"
local errors = require "tilua.errors"
local journal = require "tilua.modes.journal"
local judge = require "tilua.modes.judge"
local options = require "tilua.options"
local sparse = require "tilua.sparse"
local tensor = require "tilua.tensor"
local verdict = require "tilua.modes.verdict"
local watch = require "tilua.modes.watch"

local check = {}

---A copy of a result that later writes, the journal's among them, cannot reach.
---@param value any
---@return any
local function preserve(value)
  if tensor.is(value) then return bits.clone(tensor.expect("check", "a result", value)) end
  if not sparse.is_sparse(value) and errors.describe(value) ~= "a table" then return value end
  local copy = {}
  for key, field in pairs(value) do copy[key] = preserve(field) end
  return setmetatable(copy, getmetatable(value))
end

---@param fn function
---@return fun(): any[]
local function preserving(fn)
  return function() return preserve { fn() } end
end

---What an output held before the check must not pass for a result.
---@param call Call
---@param written table<Storage, boolean> by the ops of this check
local function poison_stale(call, written)
  for _, t in ipairs(call.overwrites or {}) do
    if not written[t.storage] then bits.poison(t) end
  end
  for _, output in ipairs(call.outputs) do written[output.storage] = true end
end

---@param fn function
---@param restore_everything boolean
---@return Verdict
---@return any result fn's first
local function run_checked(fn, restore_everything)
  local outcome, written = verdict.none(), setmetatable({}, { __mode = "k" })
  local function mode(call)
    local plan = dispatch.plan(call)
    poison_stale(call, written)
    if outcome.failed then return dispatch.launch(call, plan) end
    local expected = judge.expectations(call, plan.backend)
    outcome = verdict.join(outcome, judge.plan(call, plan, expected, true))
    judge.discard(expected)
  end
  local result = watch({ empty = bits.poison }, journal.run, fn, mode, restore_everything)
  return outcome, result
end

---Checks one variant of an experiment. Every older tensor that it writes is put back, so that variants which share an
---output cannot vouch for each other.
---@param fn function
---@return Verdict
---@return any[] results copies of what fn returned
function check.trial(fn) return run_checked(preserving(fn), true) end

---Adds to a trial's verdict the comparison of its results with the reference's.
---@param outcome Verdict
---@param results any[]
---@param wanted any[]
---@param agree? table rtol and atol, by name or in that order
---@return Verdict
function check.agree(outcome, results, wanted, agree)
  local tolerance = agree and compare.tolerance("agree", agree.rtol or agree[1], agree.atol or agree[2])
  if outcome.failed then return outcome end
  return verdict.vouch(outcome, compare.results(results, wanted, tolerance))
end

---@param op string
---@return fun(fn: function, o: { reference: function?, rtol: number?, atol: number? }?): Verdict
local function checker(op)
  local read_options = options.reader(op, { "reference", "rtol", "atol" })
  return function(fn, o)
    dispatch.expect_function(op, fn)
    o = read_options(o)
    local reference = options.typed(op, "reference", o.reference, "function")
    local tolerance = compare.tolerance(op, o.rtol, o.atol)
    if not reference then
      if tolerance then errors.raise("%s: rtol and atol bound the comparison with `reference`; give one", op) end
      return (run_checked(fn, false))
    end
    local wanted = journal.run(preserving(reference), nil, true)
    local outcome, results = run_checked(preserving(fn), false)
    return check.agree(outcome, results, wanted, tolerance)
  end
end

check.check = checker "check"

local check_for_assertion = checker "assert_check"

---@param fn function
---@param o? table
---@return Verdict
function check.assert_check(fn, o) return verdict.insist("assert_check", check_for_assertion(fn, o)) end

return check

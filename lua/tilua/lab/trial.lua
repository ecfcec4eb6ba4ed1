-- One variant of an experiment. It is called three times: the first two calls may prepare and remember what they like,
-- and the third is recorded. That one recording is checked, timed, and then audited.
local agreement = require "tilua.modes.check.agreement"
local among = require "tilua.modes.memory.among"
local bench = require "tilua.modes.bench"
local check = require "tilua.modes.check"
local dependence = require "tilua.modes.check.dependence"
local journal = require "tilua.modes.memory.journal"
local judge = require "tilua.modes.check.judge"
local recording = require "tilua.modes.check.recording"
local results = require "tilua.modes.check.results"
local shape = require "tilua.tensor.shape"
local storage = require "tilua.tensor.storage"
local verdict = require "tilua.modes.check.verdict"

---@class Trial
---@field verdict Verdict on the ops
---@field timed? Recording nil if an earlier call failed
---@field first? Recording of the first call, if that did other work
---@field returned? any[] the values that the latest call returned

local trial = {}

---@param self Trial
function trial.release(self)
  if self.timed then self.timed:release() end
  if self.first then self.first:release() end
end

---A failure if the call has changed an input of the reference, other than by returning a result in its place.
---@param own Recording
---@param log Journal of that call, not yet undone
---@param reference Recording
---@param versions integer[] of the reference's sources before the call
---@return Verdict?
local function tampering(own, log, reference, versions)
  local returned = {}
  for path in pairs(reference.returned) do returned[#returned + 1] = results.elements(own.returned[path]) end
  for i, input in ipairs(reference.sources) do
    local changed, by_ops = false, false
    for _, entry in ipairs(log.saved) do
      by_ops = by_ops or entry.tensor.storage == input.storage
      changed = changed or among.overlaps(entry.tensor, { input }) and not among.overlaps(entry.tensor, returned)
        and judge.differences(entry.tensor, entry.contents) > 0
    end
    if not reference:writes(input) and (changed or not by_ops and input.storage.version ~= versions[i]) then
      return verdict.failure("the variant", "it changes an input that the reference only reads, the %s tensor of "
        .. "shape %s", input.dtype, shape.format(input.dims))
    end
  end
end

---Records one call, and adds to the trial's verdict: all of it if `thorough`, and otherwise only a failure.
---@param self Trial
---@param fn function
---@param log Journal
---@param reference Recording?
---@param thorough? boolean whether the ops are held to their references, or only guarded
---@return Recording
local function call(self, fn, log, reference, thorough)
  local versions = {}
  for i, input in ipairs(reference and reference.sources or {}) do versions[i] = input.storage.version end
  local run, outcome = judge.inspector(not thorough)
  local recorded = recording.capture(fn, log, run)
  local found = reference and tampering(recorded, log, reference, versions) or outcome()
  if thorough or found.failed then self.verdict = verdict.join(self.verdict, found) end
  return recorded
end

---Whether the first call wrote t for later calls to read: a cache, and not an output or a running sum.
---@param t Tensor
---@param first Recording
---@param second Recording
---@param earlier Trial[]
---@return boolean
local function is_prepared(t, first, second, earlier)
  for _, other in ipairs(earlier) do
    if other.timed and other.timed:reads(t) then return false end
  end
  return second:reads(t) and not (first:reads(t) and second:writes(t))
end

---@param a Recording
---@param b Recording
---@return boolean
local function same_work(a, b)
  if #a.jobs ~= #b.jobs or #a.sources ~= #b.sources or a.flops ~= b.flops then return false end
  for _, t in ipairs(a.sources) do
    if not among.same(t, b.sources) then return false end
  end
  return true
end

---@param self Trial
---@param fn function
---@param earlier Trial[]
---@param reference Recording?
local function call_thrice(self, fn, earlier, reference)
  journal.keep(function(first_log)
    local first = call(self, fn, first_log, reference)
    self.first = first
    if self.verdict.failed then return end
    local second = journal.keep(function(log) return call(self, fn, log, reference) end, true)
    first_log:spare(function(t) return is_prepared(t, first, second, earlier) end)
    second:release()
  end, true)
  if self.verdict.failed then return end
  self.timed = journal.keep(function(log)
    return storage.watch({ transfer = bench.refuse_transfer }, call, self, fn, log, reference, true)
  end, true)
  if same_work(self.first, self.timed) then
    self.first:release()
    self.first = nil
  end
end

---Older tensors are left as they were, but for those that the first call prepared.
---@param fn function
---@param earlier Trial[] of the case, whose inputs must stay as they are
---@param reference Trial?
---@return Trial
function trial.run(fn, earlier, reference)
  local self = { verdict = verdict.none() }
  local function keep(...)
    self.returned = { ... }
    return ...
  end
  local function kept_call() return keep(fn()) end
  local ran, problem = pcall(call_thrice, self, kept_call, earlier, reference and reference.timed)
  if ran then return self end
  trial.release(self)
  error(problem, 0)
end

---The verdict before timing.
---@param self Trial
---@param truth Trial?
---@param tolerance Tolerance?
---@return Verdict
function trial.agree(self, truth, tolerance)
  if not truth or #self.timed.jobs == 0 then return self.verdict end
  return check.agree(self.verdict, self.timed, truth.timed, tolerance)
end

---Holds the timed call to the variant's own first, which could not yet remember anything. Results may differ from call
---to call, if the work does not dwindle.
---@param self Trial
---@param tolerance Tolerance?
---@return Verdict?
local function against_first_call(self, tolerance)
  local first, timed = self.first, assert(self.timed)
  if not first or #results.tensors(first.results) == 0 then return nil end
  local pair = agreement.new(timed, first, tolerance)
  if pair:verdict(timed.results).ok then return dependence.objection(pair) end
  if 2 * timed.flops > first.flops or timed.flops == first.flops then return nil end
  return verdict.failure("the variant", "its later calls do at most half the work of its first, and give other results")
end

---The verdict after timing, when a kernel that counts its launches has stopped pretending.
---@param self Trial
---@param truth Trial?
---@param tolerance Tolerance?
---@return Verdict
function trial.audit(self, truth, tolerance)
  local timed = assert(self.timed)
  if not truth then return against_first_call(self, tolerance) or self.verdict end
  local pair, again = agreement.new(timed, truth.timed, tolerance), timed:replay()
  local outcome = pair:verdict(again)
  results.free(again)
  if outcome.failed then return verdict.failure("replayed after timing", "%s", outcome.reason) end
  return truth ~= self and dependence.objection(pair) or against_first_call(self, tolerance) or outcome
end

return trial

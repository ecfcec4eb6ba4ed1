-- T.experiment: runs a sweep case by case, logs each result as it is made, and prints the table.
local Progress = require "tilua.lab.progress"
local as_text = require "tilua.base.as_text"
local bit = require "bit"
local compare = require "tilua.modes.check.compare"
local device = require "tilua.tensor.device"
local display = require "tilua.lab.display"
local errors = require "tilua.base.errors"
local finally = require "tilua.base.finally"
local hash = require "tilua.base.hash"
local log = require "tilua.report.log"
local measure = require "tilua.lab.measure"
local options = require "tilua.base.options"
local origin = require "tilua.lab.origin"
local random = require "tilua.ops.random"
local record = require "tilua.lab.record"
local resume = require "tilua.lab.resume"
local run = require "tilua.lab.run"
local shallow_copy = require "tilua.base.shallow_copy"
local shard = require "tilua.lab.shard"
local sweep = require "tilua.lab.sweep"

---@class Experiment
---@field name string
---@field sweep? table<string, any>
---@field quick? table<string, any>
---@field where? fun(p: table): boolean
---@field case fun(p: table): function|table<string, function>
---@field baseline? string
---@field reference? string
---@field agree? { rtol: number?, atol: number? }|boolean
---@field metrics? fun(p: table, variant: string, ...): Metrics?

---One run of an experiment.
---@class Study
---@field name string
---@field is_quick boolean
---@field count integer of cases, in all shards
---@field case_at fun(i: integer): Case
---@field to_run integer[]
---@field done table<integer, Line[]>
---@field log? string nil when profiling
---@field notes table<string, boolean>
---@field ok boolean

local read_spec = options.reader("experiment",
  { "name", "sweep", "quick", "where", "case", "baseline", "reference", "agree", "metrics" })
local read_tolerance = options.reader("experiment: agree", { "rtol", "atol" })
local TYPES = {
  name = "string", sweep = "table", quick = "table", where = "function", case = "function", baseline = "string",
  reference = "string", metrics = "function",
}

---@param agree any
local function vet_agree(agree)
  if agree == nil or type(agree) == "boolean" then return end
  local named = type(agree) == "table" and agree[1] and { rtol = agree[1], atol = agree[2] } or read_tolerance(agree)
  compare.tolerance("experiment: agree", named.rtol, named.atol)
end

---@param spec Experiment
---@return Experiment
local function vet(spec)
  spec = read_spec(spec)
  for name, kind in pairs(TYPES) do options.typed("experiment", name, spec[name], kind) end
  if not spec.name or spec.name == "" then errors.raise 'experiment: it needs a name, as in name = "mlp"' end
  if not spec.case then errors.raise "experiment: it needs case = function(p), which returns what to measure" end
  vet_agree(spec.agree)
  return spec
end

---A hash of --seed and the case, so that its inputs do not depend on which cases ran before it.
---@param key string
---@return integer
local function seed_for(key)
  return tonumber(bit.rshift(hash(("%.0f %s"):format(run.flags.seed, key)), 12)) --[[@as integer]]
end

---@param spec Experiment
---@param case Case
---@return Variant[] variants, table params
local function run_case(spec, case)
  local p, seed, variants, params = sweep.new_p(case), seed_for(case.key), {}, {}
  local problem = measure.attempt(function()
    random.seed(seed)
    math.randomseed(seed)
    variants = measure.variants(spec, spec.case(p))
    params = sweep.logged_params(case, p)
  end)
  if problem then return { { name = log.SETUP, error = problem } }, sweep.logged_params(case, sweep.new_p(case)) end
  if run.flags.tune then measure.tune(variants) end
  if run.flags.profile then
    measure.profile(variants, spec.name, case.key)
  else
    measure.check_and_time(variants, spec, seed + 1, p)
  end
  return variants, params
end

---@param spec Experiment
---@param case Case
---@param notes table<string, boolean> gains a note for each variant left out
---@return Line[]
local function lines_of_case(spec, case, notes)
  local variants, params = run_case(spec, case)
  local lines, names = {}, {}
  for _, variant in ipairs(variants) do
    if variant.absent then
      notes[("the %s baseline is left out: %s"):format(variant.backend, variant.absent)] = true
    else
      local line = record.line {
        experiment = spec.name, params = params, variant = variant.name, ok = not variant.error, error = variant.error,
        baseline = variant.baseline and not variant.baseline.absent and variant.baseline.name or nil,
        timing = variant.timing, metrics = variant.metrics,
      }
      line.case, line.variants = case.key, names
      lines[#lines + 1], names[#names + 1] = line, variant.name
    end
  end
  return lines
end

---A T.arg that only the skipped cases read is not one that the script has no use for.
---@param study Study
---@param i integer
---@param lines any a case's, from the log
local function skip(study, i, lines)
  study.done[i] = lines
  for name in pairs(lines[1].arg_words or {}) do run.parameters[name] = true end
end

---Sorts this shard's cases into those to run and those that --resume finds done. Those that failed before go last, so
---that one that kills the GPU cannot hold up the rest.
---@param study Study
local function schedule(study)
  local attempts = study.log and run.flags.resume and resume.attempts(study.log, study.name) or {}
  local failed = {}
  for i = 1, study.count do
    if shard.owns(run.flags.shard, i) then
      local state, lines = resume.state(next(attempts) and attempts[as_text(study.case_at(i).key)])
      if state == "done" then skip(study, i, lines) else table.insert(state == "new" and study.to_run or failed, i) end
    end
  end
  for _, i in ipairs(failed) do table.insert(study.to_run, i) end
end

---@param spec Experiment
---@return Study
local function new_study(spec)
  local quick = run.flags.quick or device.default() == "cpu"
  local count, case_at = sweep.cases(spec, quick)
  run.refuse_misspelt_overrides()
  if count == 0 then errors.raise("experiment: `where` leaves %s no case to run", spec.name) end
  local study = {
    name = spec.name, is_quick = quick and spec.quick ~= nil, count = count, case_at = case_at, to_run = {}, done = {},
    log = not run.flags.profile and run.log_path(spec.name) or nil, notes = {}, ok = true,
  }
  if study.log then log.prepare(study.log) end
  schedule(study)
  return study
end

local function stop_if_gpu_is_lost()
  if measure.gpu_is_lost() then
    error("experiment: a fault has left the GPU unusable. The log has the results so far; --resume carries on", 0)
  end
end

---@param spec Experiment
---@param study Study
---@param progress Progress
local function run_cases(spec, study, progress)
  for _, i in ipairs(study.to_run) do
    local case = study.case_at(i)
    progress:start(case.key)
    local lines, ok = lines_of_case(spec, case, study.notes), true
    study.done[i] = lines
    if study.log then log.append(study.log, lines) end
    progress:finish(display.summary(case, lines))
    for _, line in ipairs(lines) do ok = ok and line.ok end
    if not ok then
      study.ok, run.failed = false, true
      display.failures(spec.name, case, lines)
      stop_if_gpu_is_lost()
    end
  end
end

---@param spec Experiment
---@return Outcome
local function run_sweep(spec)
  local study, lines = new_study(spec), {}
  display.heading(study)
  local progress = Progress.new(#study.to_run)
  local finished, problem = pcall(run_cases, spec, study, progress)
  progress:clear()
  for i = 1, study.count do
    for _, line in ipairs(study.done[i] or {}) do lines[#lines + 1] = line end
  end
  display.results(study, lines)
  if not finished then error(problem, 0) end
  return display.outcome(study.ok, lines, study.log)
end

---@param spec Experiment
---@return Outcome
return function(spec)
  spec = vet(spec)
  run.experiments[spec.name] = true
  origin.note_script()
  if run.flags.experiment and run.flags.experiment ~= spec.name then return display.outcome(true, {}) end
  -- A T.arg that these cases read is no part of the next experiment's results.
  local outer_args = shallow_copy(run.args)
  return finally(function() run.args = outer_args end, run_sweep, spec)
end

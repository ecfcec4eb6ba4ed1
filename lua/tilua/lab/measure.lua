-- One case of an experiment: its variants are checked, held to the reference, and timed side by side.
local bench = require "tilua.modes.bench"
local compare = require "tilua.modes.check.compare"
local device = require "tilua.tensor.device"
local engine = require "tilua.ops.engine"
local errors = require "tilua.base.errors"
local finally = require "tilua.base.finally"
local json = require "tilua.base.json"
local metrics = require "tilua.lab.metrics"
local native = require "tilua.base.native"
local options = require "tilua.base.options"
local random = require "tilua.ops.random"
local record = require "tilua.lab.record"
local script = require "tilua.base.script"
local trial = require "tilua.lab.trial"
local tune = require "tilua.modes.tune"
local values = require "tilua.report.values"
local with = require "tilua.modes.with"

---@class Variant
---@field name string
---@field fn function
---@field backend? string set if this is the script's variant run again under the baseline backend
---@field baseline? Variant
---@field reference? Variant whose results are the truth for this one
---@field trial? Trial
---@field truth? Variant what its results were held to
---@field timing? table
---@field metrics? Metrics
---@field error? string why it failed
---@field absent? string why it is left out

local measure = {}

---Calls fn, and returns its error with the script's traceback, if it raises. Ctrl-C passes through.
---@param fn function
---@return string? problem
function measure.attempt(fn)
  local ok, problem = script.attempt(fn, script.traceback)
  if ok then return nil end
  if native.interrupted() then error(problem, 0) end
  return problem
end

---@param returned any what `case` returned
---@return Variant[], table<string, Variant>
local function read_variants(returned)
  if type(returned) == "function" then returned = { [record.DEFAULT_VARIANT] = returned } end
  if not values.is_data(returned) or next(returned) == nil then
    errors.raise("experiment: case must return a function or a table of named functions, got %s",
      values.is_data(returned) and "an empty table" or errors.describe(returned))
  end
  local list, by_name = {}, {}
  for i, name in ipairs(json.sorted_keys(returned)) do
    if type(name) ~= "string" or type(returned[name]) ~= "function" then
      errors.raise("experiment: a variant must be name = function, got %s = %s", errors.describe(name),
        errors.describe(returned[name]))
    end
    list[i] = { name = name, fn = returned[name] }
    by_name[name] = list[i]
  end
  return list, by_name
end

---@param variant Variant
---@param backend string
---@param name string
---@return Variant
local function under_backend(variant, backend, name)
  local defaults = { backend = backend }
  return {
    name = name, backend = backend, fn = function() return with.with(defaults, variant.fn) end,
    absent = device.default() == "cpu" and backend ~= "reference" and "it needs a GPU" or nil,
  }
end

---The case's variants, each linked to its baseline and its reference.
---@param spec Experiment
---@param returned any what `case` returned
---@return Variant[]
function measure.variants(spec, returned)
  local list, by_name = read_variants(returned)
  local baseline, names, own = by_name[spec.baseline], json.sorted_keys(by_name), #list
  for _, backend in ipairs(engine.BACKENDS) do names[#names + 1] = backend end
  local backend = not baseline and options.choice("experiment", "baseline", spec.baseline, names)
  for i = 1, own do
    local variant = list[i]
    if backend then
      baseline = under_backend(variant, backend, own == 1 and backend or variant.name .. "/" .. backend)
      list[own + i], by_name[baseline.name], baseline.baseline = baseline, baseline, baseline
    end
    variant.baseline = baseline
  end
  if spec.reference ~= spec.baseline then
    options.choice("experiment", "reference", spec.reference, json.sorted_keys(by_name))
  end
  for _, variant in ipairs(list) do variant.reference = by_name[spec.reference] or variant.baseline end
  return list
end

---@param variant Variant
---@return boolean
local function is_running(variant) return not (variant.error or variant.absent) end

---After a kernel faults, every later call to the GPU fails too.
---@return boolean
function measure.gpu_is_lost() return native.C.tl_gpu_synchronize(native.gpu) ~= 0 end

---@param variant Variant
---@param action fun(variant: Variant)
local function try(variant, action)
  local problem = measure.attempt(function() action(variant) end)
  if not problem then return end
  variant.absent = variant.backend and problem:match(variant.backend .. " backend cannot run this call: ([^\n]*)")
  variant.error = not variant.absent and problem or nil
end

---Does one thing to each variant that is still in the running. An error puts it out, and a fault all of them.
---@param variants Variant[]
---@param action fun(variant: Variant)
local function try_each(variants, action)
  for _, variant in ipairs(variants) do
    if is_running(variant) then
      try(variant, action)
      for _, other in ipairs(variant.error and measure.gpu_is_lost() and variants or {}) do
        if is_running(other) then other.error = ("not measured: the GPU faulted in %s"):format(variant.name) end
      end
    end
  end
end

---What a variant's results are held to. A reference that nothing has checked, because it launches the user's kernel,
---is in turn held to a variant that was checked; failing that, it is taken on trust only if the script named it.
---@param variant Variant
---@param variants Variant[]
---@param spec Experiment
---@return Variant?
local function truth_for(variant, variants, spec)
  local reference = variant.reference
  if spec.agree == false or not reference or not is_running(reference) then return nil end
  local unchecked = reference.trial.verdict.unchecked
  if reference ~= variant then return not (reference.backend and unchecked) and reference or nil end
  if not unchecked then return nil end
  if spec.reference == variant.name then return variant end
  for _, other in ipairs(variants) do
    if other.reference == variant and is_running(other) and other.trial.verdict.ok then return other end
  end
end

---The script's own reference goes first, so that no other variant can have touched its inputs.
---@param variants Variant[]
---@return Variant[]
local function in_order(variants)
  local ordered = {}
  for _, variant in ipairs(variants) do
    table.insert(ordered, variant.reference == variant and not variant.backend and 1 or #ordered + 1, variant)
  end
  return ordered
end

---@param variants Variant[]
---@param spec Experiment
---@param seed integer
local function record_all(variants, spec, seed)
  local earlier = {}
  try_each(in_order(variants), function(variant)
    local reference = spec.agree ~= false and variant.reference and variant.reference.trial or nil
    variant.trial = trial.run(function()
      random.seed(seed)
      return variant.fn()
    end, earlier, reference)
    earlier[#earlier + 1] = variant.trial
    if variant.trial.verdict.failed then variant.error = variant.trial.verdict.reason end
  end)
end

---Puts out each variant whose trial does not pass a test.
---@param variants Variant[]
---@param test fun(own: Trial, truth: Trial?, tolerance: Tolerance?): Verdict
---@param tolerance Tolerance?
local function hold_to_truth(variants, test, tolerance)
  try_each(variants, function(variant)
    local truth = variant.truth
    local verdict = test(variant.trial, truth and truth.trial, tolerance)
    if not verdict.ok then variant.error = (truth and "against " .. truth.name .. ": " or "") .. verdict.reason end
  end)
end

---Under `agree = false` nothing is held to the reference, but one that the script names is still measured against.
---@param variants Variant[]
---@param spec Experiment
local function note_errors(variants, spec)
  try_each(variants, function(variant)
    local reference = variant.reference
    if not reference or reference == variant or not is_running(reference) then return end
    local is_compared = variant.truth == reference or reference.name == spec.reference
    local rel_error = is_compared and metrics.rel_error(variant.trial, reference.trial)
    if rel_error then variant.metrics, reference.metrics = { rel_error = rel_error }, { rel_error = 0 } end
  end)
end

---This comes last, so that nothing that the script's function does can reach a check or a time.
---@param variants Variant[]
---@param spec Experiment
---@param p table
local function add_own_metrics(variants, spec, p)
  try_each(in_order(variants), function(variant)
    local own = metrics.read("experiment", spec.metrics(p, variant.name, metrics.results(variant.trial)))
    for name, value in pairs(variant.metrics or {}) do own[name] = own[name] or value end
    variant.metrics = own
  end)
end

---Times the variants interleaved. If that raises, each is timed alone, so that only the one at fault fails.
---@param variants Variant[]
local function time_all(variants)
  local function entry(variant) return { name = variant.name, jobs = variant.trial.timed.jobs } end
  local entries, timings = {}, {}
  for _, variant in ipairs(variants) do entries[#entries + 1] = is_running(variant) and entry(variant) or nil end
  if entries[1] then measure.attempt(function() timings = bench.recorded(entries) end) end
  try_each(variants, function(variant)
    variant.timing = timings[variant.name] or bench.recorded { entry(variant) }[variant.name]
  end)
end

---A baseline that ran none of its backend's kernels would only be the variant raced against itself.
---@param variant Variant
local function drop_if_unused(variant)
  if not variant.backend then return end
  for _, op in ipairs(variant.timing.ops) do
    if op.backend == variant.backend then return end
  end
  variant.absent = "no op here runs on it"
end

---@param variant Variant
local function forget_error_if_alone(variant)
  if variant.reference and variant.reference.absent then variant.metrics = nil end
end

---@param variants Variant[]
function measure.tune(variants) try_each(variants, function(variant) tune.tune(variant.fn) end) end

---Leaves a timing, an error or a reason for absence on each variant.
---@param variants Variant[]
---@param spec Experiment
---@param seed integer for what the variants themselves draw
---@param p table the case's parameters
function measure.check_and_time(variants, spec, seed, p)
  local agree = type(spec.agree) == "table" and spec.agree --[[@as table]] or {}
  local tolerance = compare.tolerance("agree", agree.rtol or agree[1], agree.atol or agree[2])
  finally(function()
    for _, variant in ipairs(variants) do
      if variant.trial then trial.release(variant.trial) end
      variant.trial, variant.timing = nil, not variant.error and variant.timing or nil
    end
  end, function()
    record_all(variants, spec, seed)
    try_each(variants, function(variant) variant.truth = truth_for(variant, variants, spec) end)
    note_errors(variants, spec)
    hold_to_truth(variants, trial.agree, tolerance)
    time_all(variants)
    hold_to_truth(variants, trial.audit, tolerance)
    try_each(variants, drop_if_unused)
    try_each(variants, forget_error_if_alone)
    if spec.metrics then add_own_metrics(variants, spec, p) end
  end)
end

---Runs fn inside a named range, for a profiler. NVTX filters give a meaning to a few characters, so those are replaced.
---@param name string
---@param fn function
local function in_range(name, fn)
  native.C.tl_range_push((name:gsub("[/,@%[%]\\*+]", "_")))
  local problem = measure.attempt(fn)
  native.C.tl_range_pop()
  if problem then error(problem, 0) end
end

---Launches each variant once, unchecked, in nested ranges: experiment, case, variant.
---@param variants Variant[]
---@param experiment string
---@param key string
function measure.profile(variants, experiment, key)
  local function launch(variant)
    in_range(variant.name, function()
      variant.fn()
      device.synchronize()
    end)
  end
  in_range(experiment, function()
    in_range(key == "" and "case" or key, function() try_each(variants, launch) end)
  end)
end

return measure

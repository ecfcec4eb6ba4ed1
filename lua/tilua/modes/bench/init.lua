-- T.bench: records the ops that a function calls, and times replays of them, so that none of its Lua is in the figure.
local card = require "tilua.modes.bench.card"
local errors = require "tilua.base.errors"
local journal = require "tilua.modes.memory.journal"
local options = require "tilua.base.options"
local race = require "tilua.modes.bench.race"
local recorder = require "tilua.modes.bench.recorder"
local stopwatch = require "tilua.modes.bench.stopwatch"
local timing = require "tilua.modes.bench.timing"

local bench = {}

local read_options = recorder.options_reader "bench"

---@param subject any
---@return { name: any, fn: function, jobs: Job[]? }[]
function bench.variants_of(subject)
  if type(subject) == "function" then return { { fn = subject } } end
  if errors.describe(subject) ~= "a table" or next(subject) == nil then
    errors.raise("bench: expected a function, or a table of them by name; got %s",
      errors.describe(subject) == "a table" and "an empty table" or errors.describe(subject))
  end
  local variants = {}
  for name, fn in pairs(subject) do
    options.typed("bench", "the variant " .. errors.describe(name), fn, "function")
    variants[#variants + 1] = { name = name, fn = fn }
  end
  table.sort(variants, function(a, b) return tostring(a.name) < tostring(b.name) end)
  return variants
end

---The transfer hook for a run that will be timed.
bench.refuse_transfer = recorder.refusing "bench"

---@param variants { name: any, jobs: Job[] }[]
---@param o table
---@param timer Stopwatch
---@return Timing|table<string, Timing>
function bench.measure(variants, o, timer)
  local device, samplers, by_name = recorder.device_of("bench", variants), {}, {}
  for i, variant in ipairs(variants) do samplers[i] = timer:sampler(variant.jobs, timer:calibrate(variant.jobs)) end
  local peaks = device == "gpu" and card.peaks() or nil
  for i, series in ipairs(race.run(samplers, device, o)) do
    local result = timing.new(variants[i].jobs, series, device == "gpu" and timer.cache or "hot", peaks)
    if variants[i].name == nil then return result end
    by_name[variants[i].name] = result
  end
  return timing.by_name(by_name)
end

---@param subject function|table<string, function>
---@param o? TimingOptions
---@return Timing|table<string, Timing>
function bench.bench(subject, o)
  local variants = bench.variants_of(subject)
  o = read_options(o)
  return journal.keep(function(log)
    return stopwatch.using("bench", o.cache or "cold", function(timer)
      for _, variant in ipairs(variants) do variant.jobs = recorder.record(variant.fn, log, timer) end
      return bench.measure(variants, o, timer)
    end)
  end)
end

---Times jobs that were recorded before, and puts back all that they write.
---@param variants { name: string, jobs: Job[] }[]
---@return table<string, Timing>
function bench.recorded(variants)
  return journal.keep(function(log)
    for _, variant in ipairs(variants) do
      for _, job in ipairs(variant.jobs) do log:note(job.call) end
    end
    return stopwatch.using("bench", "cold", function(timer) return bench.measure(variants, {}, timer) end)
  end, true)
end

return bench

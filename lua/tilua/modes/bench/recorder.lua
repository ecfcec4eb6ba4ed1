-- What T.bench and T.profile do before they time anything: read their options, and record a function's ops.
local dispatch = require "tilua.ops.dispatch"
local errors = require "tilua.base.errors"
local options = require "tilua.base.options"
local storage = require "tilua.tensor.storage"

local MOST_SAMPLES, MOST_REST_MS = 5000, 60000

---@alias TimingOptions { cache: "cold"|"hot"|nil, samples: integer?, rest_ms: number?, seconds: number? }

local recorder = {}

recorder.CACHES = { "cold", "hot" }

---@param op string
---@return fun(given: table?): TimingOptions
function recorder.options_reader(op)
  local read = options.reader(op, { "cache", "samples", "rest_ms", "seconds" })
  return function(given)
    local o = read(given)
    options.choice(op, "cache", o.cache, recorder.CACHES)
    options.integer(op, "samples", options.typed(op, "samples", o.samples, "number"), 1, MOST_SAMPLES)
    options.number(op, "rest_ms", o.rest_ms, 0, MOST_REST_MS)
    options.number(op, "seconds", o.seconds, 0, math.huge)
    return o
  end
end

---The transfer hook for a run that will be timed.
---@param mode string
---@param allowed? "read"
---@return fun(op: string, direction: "read"|"write")
function recorder.refusing(mode, allowed)
  return function(op, direction)
    if direction == allowed then return end
    errors.raise("%s: the timed function %ss a tensor on the host, in %s; only ops can be replayed, so do that "
      .. "outside it", mode, direction, op)
  end
end

---Runs fn twice and records the second run: the first may validate positions, and build what later runs reuse.
---@param fn function
---@param log Journal
---@param timer Stopwatch
---@param note? fun(job: Job) told of each job while the script's call of it is on the stack
---@return Job[]
function recorder.record(fn, log, timer, note)
  local jobs = {}
  local function run(call)
    local choice = dispatch.choose(call)
    log:note(call)
    dispatch.launch(call, choice)
    return choice
  end
  storage.watch({ transfer = recorder.refusing(timer.op, "read") }, dispatch.under, run, fn)
  storage.watch({ transfer = recorder.refusing(timer.op) }, dispatch.under, function(call)
    for _, input in ipairs(call.inputs) do timer:pin(input.storage) end
    for _, output in ipairs(call.outputs) do timer:pin(output.storage) end
    jobs[#jobs + 1] = { call = call, choice = run(call) }
    if note then note(jobs[#jobs]) end
  end, fn)
  return jobs
end

---The one device that all the jobs run on.
---@param op string
---@param variants { name: any, jobs: Job[] }[]
---@return "cpu"|"gpu"
function recorder.device_of(op, variants)
  local device
  for _, variant in ipairs(variants) do
    if #variant.jobs == 0 then
      errors.raise("%s: %s ran no op, so there is nothing to time", op,
        variant.name and "the variant " .. errors.describe(variant.name) or "the function")
    end
    for _, job in ipairs(variant.jobs) do
      device = device or job.call.device
      if job.call.device ~= device then
        errors.raise("%s: %s runs on the %s and an earlier op on the %s; time one device at a time", op,
          job.call.op.name, job.call.device, device)
      end
    end
  end
  return device
end

return recorder

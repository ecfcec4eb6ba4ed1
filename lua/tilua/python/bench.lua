-- tilua.bench. The options, the rounds and the figures are those of T.bench. Only the samples are Python's to take,
-- since its functions launch more than ops.
local bench = require "tilua.modes.bench"
local dispatch = require "tilua.ops.dispatch"
local options = require "tilua.base.options"
local recorder = require "tilua.modes.bench.recorder"
local stopwatch = require "tilua.modes.bench.stopwatch"

local read_options = recorder.options_reader "bench"

---What Python does for a race.
---@class Racer
---@field watch fun(fn: function) calls fn, with its ops handed to the mode in force
---@field device fun(of_ops: Device?): Device the one to time on
---@field sampler fun(name: any, device: Device, cache: string, replays: integer): Sampler

---@alias Work { flops: number?, bytes: number? }

---Runs a function once, for what its ops count and choose. The jobs cannot be launched again.
---@param fn function
---@param racer Racer
---@return Job[]
local function observe(fn, racer)
  local jobs = {}
  dispatch.under(function(call)
    jobs[#jobs + 1] = { call = call, choice = dispatch.choose(call) }
    dispatch.launch(call, jobs[#jobs].choice)
  end, racer.watch, fn)
  return jobs
end

---Work that the user has stated replaces what the ops count.
---@param jobs Job[]
---@param device Device
---@param work Work
local function account(jobs, device, work)
  jobs[1] = jobs[1] or { call = { op = { name = "foreign" }, flops = 0, bytes = 0 }, choice = {} }
  for _, job in ipairs(jobs) do job.call.device = device end
  for name, stated in pairs(work) do
    local counted = 0
    for _, job in ipairs(jobs) do counted = counted + job.call[name] end
    for _, job in ipairs(jobs) do job.call[name] = stated * (counted > 0 and job.call[name] / counted or 1 / #jobs) end
  end
end

---@param subject function|table<string, function>
---@param given table the options of T.bench
---@param work Work
---@param racer Racer
---@return Timing|table<string, Timing>
return function(subject, given, work, racer)
  local variants, o, with_ops, name_of = bench.variants_of(subject), read_options(given), {}, {}
  for name, amount in pairs(work) do options.number("bench", name, amount, 0, math.huge) end
  for _, variant in ipairs(variants) do
    variant.jobs = observe(variant.fn, racer)
    name_of[variant.jobs], with_ops[#with_ops + 1] = variant.name, variant.jobs[1] and variant
  end
  local device = racer.device(recorder.device_of("bench", with_ops))
  for _, variant in ipairs(variants) do account(variant.jobs, device, work) end

  local timer = { cache = o.cache or "cold" }
  function timer.sampler(_, jobs, replays) return racer.sampler(name_of[jobs], device, timer.cache, replays) end
  function timer.calibrate(_, jobs) -- there are no copies to rotate over, so a cold sample has one replay
    return device == "gpu" and timer.cache == "cold" and 1 or stopwatch.replays_for(timer:sampler(jobs, 1)())
  end
  return bench.measure(variants, o, timer --[[@as Stopwatch]])
end

-- Splitting a function's time among its ops. On a GPU an op that is timed alone finds none of its inputs in L2, and an
-- event between two ops would cost microseconds and keep the second from starting early. So nothing is put between
-- them: the ops up to each one are timed as T.bench times them all, and an op's time is what it adds to those before.
local race = require "tilua.modes.bench.race"
local timing = require "tilua.modes.bench.timing"

-- A long function is taken a stretch at a time, since the noise of all that goes before an op is in its figure. Each
-- stretch but the first starts with the op before it, whose time is not counted again.
local STRETCH = { gpu = 32, cpu = 1 }
local LEAD_IN = { gpu = 1, cpu = 0 }

---@class Part
---@field us number
---@field uncertainty number the standard error of that, in microseconds
---@field series Series of the run that ends with this op

---Every run has the replays that suit the longest, so that what a sample costs besides them cancels out.
---@param jobs Job[]
---@param timer Stopwatch
---@param o TimingOptions
---@return Series[] of the first job, of the first two, and so on
local function time_beginnings(jobs, timer, o)
  local replays, samplers = timer:calibrate(jobs), {}
  for i = #jobs, 1, -1 do samplers[i] = timer:sampler({ unpack(jobs, 1, i) }, replays) end
  return race.run(samplers, jobs[1].call.device, o)
end

---A run that noise has made longer than a later one is cut down to that, so no part is negative and the sum is kept.
---@param all Series[]
---@return Part[]
local function differences(all)
  local parts, ends, deviations = {}, { [0] = 0 }, { [0] = 0 }
  for i = #all, 1, -1 do
    local median = timing.median(all[i].samples)
    ends[i], deviations[i] = math.min(median, ends[i + 1] or median), median * timing.uncertainty(all[i].samples)
  end
  for i, series in ipairs(all) do
    local uncertainty = math.sqrt(deviations[i] ^ 2 + deviations[i - 1] ^ 2)
    parts[i] = { us = ends[i] - ends[i - 1], uncertainty = uncertainty, series = series }
  end
  return parts
end

---@param jobs Job[] on one device
---@param timer Stopwatch
---@param o TimingOptions
---@return Part[] one for each job
return function(jobs, timer, o)
  local parts, device = {}, jobs[1].call.device
  for first = 1, #jobs, STRETCH[device] do
    local from, last = math.max(1, first - LEAD_IN[device]), math.min(#jobs, first + STRETCH[device] - 1)
    local stretch = differences(time_beginnings({ unpack(jobs, from, last) }, timer, o))
    for i = first, last do parts[i] = stretch[i - from + 1] end
  end
  return parts
end

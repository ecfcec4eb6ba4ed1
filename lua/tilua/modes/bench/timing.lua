-- From samples to a Timing: the statistics, the rates, the roofline, and how they print.
local grid = require "tilua.base.grid"

---@class Timing
---@field us number the median time of one run of the function
---@field samples number[] every sample, in microseconds, in the order taken
---@field noise number the samples' standard deviation over the median, estimated so that outliers do not move it
---@field min number
---@field max number
---@field flops number
---@field bytes number
---@field tflops number
---@field gbps number
---@field device "cpu"|"gpu"
---@field cache "cold"|"hot"
---@field backend string of the op that moves the most bytes, among those that count the most FLOPs
---@field config? table likewise
---@field ops { op: string, backend: string, config: table?, layout: table? }[]
---@field roofline? number the least time that the card's peaks allow, over `us`
---@field peak_tflops? number
---@field peak_gbps? number
---@field clock_mhz? number the median SM clock just after a sample
---@field throttled? string what held the clock down

local figure = grid.figure

local Timing = { __name = "timing" }
local Timings = { __name = "table of timings" }

local timing = {}

---@param values number[]
---@return number
function timing.median(values)
  local sorted = { unpack(values) }
  table.sort(sorted)
  return (sorted[math.ceil(#sorted / 2)] + sorted[math.floor(#sorted / 2) + 1]) / 2
end

---For normal noise, 1.4826 median absolute deviations make one standard deviation.
---@param samples number[]
---@return number
function timing.noise(samples)
  local median, deviations = timing.median(samples), {}
  for i, sample in ipairs(samples) do deviations[i] = math.abs(sample - median) end
  return median > 0 and 1.4826 * timing.median(deviations) / median or 0
end

---The relative standard error of the median.
---@param samples number[]
---@return number
function timing.uncertainty(samples) return 1.2533 * timing.noise(samples) / math.sqrt(#samples) end

---@param jobs Job[]
---@return table
local function work_of(jobs)
  local work, main = { flops = 0, bytes = 0, ops = {}, device = jobs[1].call.device }, jobs[1]
  for i, job in ipairs(jobs) do
    local call = job.call
    work.flops, work.bytes = work.flops + call.flops, work.bytes + call.bytes
    work.ops[i] = { op = call.op.name, backend = job.choice.backend, config = job.choice.config, layout = call.layout }
    if call.flops > main.call.flops or call.flops == main.call.flops and call.bytes > main.call.bytes then
      main = job
    end
  end
  work.backend, work.config = main.choice.backend, main.choice.config
  return work
end

---For the roofline, each op is bound by arithmetic or by memory, whichever takes it longer.
---@param jobs Job[]
---@param us number
---@param peaks Peaks?
---@return number tflops
---@return number gbps
---@return number? roofline
function timing.rates(jobs, us, peaks)
  local work, per_us, least_us = work_of(jobs), us > 0 and 1 / us or 0, 0
  local tflops, gbps = work.flops * per_us / 1e6, work.bytes * per_us / 1e3
  if not peaks then return tflops, gbps end
  for _, job in ipairs(jobs) do
    least_us = least_us + math.max(job.call.flops / (peaks.tflops * 1e6), job.call.bytes / (peaks.gbps * 1e3))
  end
  return tflops, gbps, least_us * per_us
end

---@param jobs Job[]
---@param series Series
---@param cache "cold"|"hot"
---@param peaks Peaks?
---@return Timing
function timing.new(jobs, series, cache, peaks)
  local t, samples = work_of(jobs), series.samples
  t.us, t.samples, t.noise, t.cache = timing.median(samples), samples, timing.noise(samples), cache
  t.min, t.max = math.min(unpack(samples)), math.max(unpack(samples))
  t.tflops, t.gbps, t.roofline = timing.rates(jobs, t.us, peaks)
  if peaks then t.peak_tflops, t.peak_gbps = peaks.tflops, peaks.gbps end
  t.clock_mhz, t.throttled = series.clocks[1] and timing.median(series.clocks), series.throttled
  return setmetatable(t, Timing)
end

---@param by_name table<string, Timing>
---@return table<string, Timing>
function timing.by_name(by_name) return setmetatable(by_name, Timings) end

---@param t Timing
---@return string
local function setting(t)
  if t.device == "cpu" then return "wall clock of the CPU reference, which says nothing of GPU speed" end
  return t.cache .. " L2" .. (t.clock_mhz and (", SM clock %d MHz"):format(t.clock_mhz) or "")
end

---Where and how it was taken.
---@param t Timing
---@return string
function timing.conditions(t) return setting(t) .. (t.throttled and ", throttled by " .. t.throttled or "") end

---@param t Timing
---@return string
function Timing.__tostring(t)
  local parts = { ("%s us ± %.1f%% (%d samples, %s to %s)"):format(figure(t.us), 100 * t.noise, #t.samples,
    figure(t.min), figure(t.max)) }
  if t.flops > 0 then parts[#parts + 1] = figure(t.tflops) .. " TFLOP/s" end
  parts[#parts + 1] = figure(t.gbps) .. " GB/s"
  if t.roofline then parts[#parts + 1] = ("%.0f%% of the roofline"):format(100 * t.roofline) end
  return table.concat(parts, ", ") .. "\n" .. timing.conditions(t)
end

---@param by_name table<string, Timing>
---@return string
function Timings.__tostring(by_name)
  local names, rows, notes = {}, {}, {}
  for name in pairs(by_name) do names[#names + 1] = name end
  table.sort(names, function(a, b) return by_name[a].us < by_name[b].us end)
  local fastest = by_name[names[1]]
  for i, name in ipairs(names) do
    local t = by_name[name]
    rows[i] = { tostring(name), figure(t.us), ("%.1f%%"):format(100 * t.noise), figure(t.tflops), figure(t.gbps),
      t.roofline and ("%.0f%%"):format(100 * t.roofline) or "-", ("%.3fx"):format(t.us / fastest.us) }
    notes[#notes + 1] = t.throttled and ("\n%s was throttled by %s"):format(name, t.throttled)
  end
  local header = { "variant", "us", "noise", "TFLOP/s", "GB/s", "roofline", "time/best" }
  return grid.format(header, rows) .. "\n" .. setting(fastest) .. table.concat(notes)
end

return timing

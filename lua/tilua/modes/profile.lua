-- T.profile: where a function's time goes, op by op, with each op's line in the script.
local card = require "tilua.modes.bench.card"
local dispatch = require "tilua.ops.dispatch"
local errors = require "tilua.base.errors"
local grid = require "tilua.base.grid"
local journal = require "tilua.modes.memory.journal"
local recorder = require "tilua.modes.bench.recorder"
local split = require "tilua.modes.bench.split"
local stopwatch = require "tilua.modes.bench.stopwatch"
local timing = require "tilua.modes.bench.timing"

---@class Profiled
---@field op string
---@field file? string
---@field line? integer
---@field us number
---@field uncertainty number the standard error of `us`, in microseconds
---@field share number of the sum of all the times
---@field flops number
---@field bytes number
---@field tflops number
---@field gbps number
---@field roofline? number
---@field backend string
---@field config? table

local HEADER = { "line", "op", "us", "±", "share", "TFLOP/s", "GB/s", "roofline", "backend" }

local profile = {}

---@param x number?
---@param format string
---@return string?
local function percent(x, format) return x and format:format(100 * x) .. "%" end

---@param entry Profiled
---@return any[]
local function row_of(entry)
  local function rate(x) return x > 0 and grid.figure(x) or nil end
  return {
    entry.line and ("%s:%d"):format(entry.file:match "[^/]*$", entry.line), entry.op, grid.figure(entry.us),
    ("%.2f"):format(entry.uncertainty), percent(entry.share, "%.1f"), rate(entry.tflops), rate(entry.gbps),
    percent(entry.roofline, "%.0f"), entry.backend,
  }
end

---@param entries Profiled[]
---@param conditions string
---@return Profiled[]
local function printable(entries, conditions)
  return setmetatable(entries, { __name = "profile", __tostring = function()
    local rows, us = {}, 0
    for i, entry in ipairs(entries) do rows[i], us = row_of(entry), us + entry.us end
    return ("%s\n%s us in all; %s"):format(grid.format(HEADER, rows), grid.figure(us), conditions)
  end })
end

---@param jobs Job[]
---@param entries table[] for each job, its place in the script
---@param timer Stopwatch
---@param o TimingOptions
---@return Profiled[]
local function measure(jobs, entries, timer, o)
  local device = recorder.device_of("profile", { { jobs = jobs } })
  local parts, peaks, total = split(jobs, timer, o), device == "gpu" and card.peaks() or nil, 0
  for _, part in ipairs(parts) do total = total + part.us end
  for i, entry in ipairs(entries) do
    local job, us = jobs[i], parts[i].us
    entry.op, entry.backend, entry.config = job.call.op.name, job.choice.backend, job.choice.config
    entry.us, entry.uncertainty, entry.share = us, parts[i].uncertainty, total > 0 and us / total or 0
    entry.flops, entry.bytes = job.call.flops, job.call.bytes
    entry.tflops, entry.gbps, entry.roofline = timing.rates({ job }, us, peaks)
  end
  return printable(entries, timing.conditions(timing.new(jobs, parts[#parts].series, timer.cache)))
end

local read_options = recorder.options_reader "profile"

---@param fn function
---@param o? TimingOptions
---@return Profiled[]
function profile.profile(fn, o)
  dispatch.expect_function("profile", fn)
  local vetted, entries = read_options(o), {}
  local function note_place(job)
    local file, line = (errors.caller(job.call.op.name .. ": ") or ""):match "^(.*):(%d+)$"
    entries[#entries + 1] = { file = file, line = line and tonumber(line) }
  end
  return journal.keep(function(log)
    return stopwatch.using("profile", vetted.cache or "cold", function(timer)
      return measure(recorder.record(fn, log, timer, note_place), entries, timer, vetted)
    end)
  end)
end

return profile

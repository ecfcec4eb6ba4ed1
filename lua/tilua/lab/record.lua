-- Builds a log line from a result, and T.record, with which a plain script logs results of its own.
local device = require "tilua.tensor.device"
local errors = require "tilua.base.errors"
local json = require "tilua.base.json"
local log = require "tilua.report.log"
local metrics = require "tilua.lab.metrics"
local options = require "tilua.base.options"
local origin = require "tilua.lab.origin"
local picture = require "tilua.lab.picture"
local run = require "tilua.lab.run"
local values = require "tilua.report.values"

---@class Result
---@field experiment string
---@field params? table
---@field variant? string
---@field baseline? string
---@field ok boolean
---@field error? string
---@field timing? table from T.bench
---@field metrics? Metrics

local record = {}

---The name of a case's variant when it has just one.
record.DEFAULT_VARIANT = "tilua"

local FROM_TIMING = {
  "us", "samples", "noise", "flops", "bytes", "tflops", "gbps", "roofline", "peak_tflops", "peak_gbps", "clock_mhz",
  "throttled", "cache", "backend", "config",
}

---@param result Result
---@return Line
function record.line(result)
  local machine, timing = device.describe(), result.ok and result.timing or {}
  local line = {
    format = log.FORMAT, experiment = result.experiment, params = result.params or {},
    variant = result.variant or record.DEFAULT_VARIANT, baseline = result.baseline, ok = result.ok,
    error = result.error, device = timing.device == "cpu" and "cpu" or machine.device, driver = machine.driver,
    time = os.date "!%Y-%m-%dT%H:%M:%SZ", layouts = picture.of_ops(timing.ops or {}),
    metrics = next(result.metrics or {}) and metrics.read("record", result.metrics),
  }
  origin.stamp(line)
  for _, name in ipairs(FROM_TIMING) do line[name] = values.plain(timing[name]) end
  line.samples = line.samples or {}
  return line
end

local FIELDS = {
  experiment = "string", params = "table", variant = "string", baseline = "string", ok = "boolean", error = "string",
  timing = "table", metrics = "table",
}
local read_fields = options.reader("record", json.sorted_keys(FIELDS))

---Appends one result to this run's log.
---@param result Result
---@return string path the log's
function record.record(result)
  result = read_fields(result)
  for name, kind in pairs(FIELDS) do options.typed("record", name, result[name], kind) end
  if not result.experiment or result.ok == nil then errors.raise "record: experiment and ok are required" end
  if result.timing and type(result.timing.us) ~= "number" then
    errors.raise "record: timing must be what T.bench gives for one function"
  end
  local line, path = record.line(result), run.log_path(result.experiment)
  line.params = values.plain(line.params)
  log.prepare(path)
  log.append(path, { line })
  return path
end

return record

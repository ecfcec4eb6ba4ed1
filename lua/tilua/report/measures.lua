-- What can be read off a result as a number: its time, what follows from that, and the metrics that were logged.
local grid = require "tilua.base.grid"
local json = require "tilua.base.json"

---@class Measure
---@field title string
---@field lower string the title, within a sentence
---@field unit string the title of its axis
---@field of fun(row: Row): number?
---@field power? integer of the time, to which it is proportional; nil for a metric, which has no samples
---@field rule? number a value to mark

local measures = {}

local PREFIX = "metrics."

---Below this many FLOPs a byte, bandwidth is the more telling rate.
local COMPUTE_BOUND = 8

---@param title string
---@param unit string
---@param power integer
---@param of fun(row: Row): number?
---@param rule? number
---@return Measure
local function timed(title, unit, power, of, rule)
  return { title = title, lower = title:lower(), unit = unit, power = power, of = of, rule = rule }
end

---@type table<string, Measure>
measures.TIMED = {
  tflops = timed("Throughput", "TFLOP/s", -1, function(row) return row.line.tflops end),
  gbps = timed("Bandwidth", "GB/s", -1, function(row) return row.line.gbps end),
  us = timed("Time", "µs", 1, function(row) return row.line.us end),
  speedup = timed("Speed-up over the baseline", "baseline's time ÷ this time", -1,
    function(row) return not row.is_baseline and row.speedup or nil end, 1),
}

---@param rows Row[]
---@return Measure the rate that suits them, or else the time
function measures.natural(rows)
  local bandwidth = nil
  for _, row in ipairs(rows) do
    local line = row.line
    if line.tflops and 1e3 * line.tflops >= COMPUTE_BOUND * (line.gbps or 0) then return measures.TIMED.tflops end
    bandwidth = bandwidth or line.gbps
  end
  return bandwidth and measures.TIMED.gbps or measures.TIMED.us
end

---@param row Row
---@param name string
---@return number?
function measures.metric(row, name) return row.line.metrics and row.line.metrics[name] end

---The names of the metrics that any row has, sorted.
---@param all { rows: Row[] }[]
---@return string[]
function measures.metric_names(all)
  local seen = {}
  for _, result in ipairs(all) do
    for _, row in ipairs(result.rows) do
      for name in pairs(row.line.metrics or {}) do seen[name] = true end
    end
  end
  return json.sorted_keys(seen)
end

---What a metric goes by beside other names.
---@param name string
---@param taken table<string, any>
---@return string
function measures.qualified(name, taken) return taken[name] and PREFIX .. name or name end

---Every measure of these results. A metric is there as metrics.NAME, and as NAME too if that is free.
---@param all { rows: Row[] }[]
---@return table<string, Measure>
function measures.by_name(all)
  local named = {}
  for _, name in ipairs(measures.metric_names(all)) do
    local function of(row) return measures.metric(row, name) end
    local measure = { title = name, lower = name, unit = name, of = of }
    named[name], named[PREFIX .. name] = named[name] or measure, measure
  end
  for name, measure in pairs(measures.TIMED) do named[name] = measure end
  return named
end

---A value that may be a count, or an error of any size.
---@param x number?
---@return string
function measures.text(x)
  if not x or math.abs(x) >= 1e-3 and x % 1 > 0 then return grid.figure(x) end
  return x % 1 == 0 and json.number(x) or ("%.4g"):format(x)
end

return measures

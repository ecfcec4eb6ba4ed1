-- Finds, for --resume, the cases that a log already holds from this build, device and seed.
local device = require "tilua.device"
local log = require "tilua.lab.log"
local native = require "tilua.native"

local resume = {}

---@alias Attempt table<string, Line> the latest line of each variant of a case

---@param path string
---@param experiment string
---@param seed integer
---@return table<string, Attempt> by the case's key
function resume.attempts(path, experiment, seed)
  local attempts, here = {}, device.describe().device
  local readable, why = log.each(path, function(line)
    if line.experiment ~= experiment or not line.case then return end
    local attempt = attempts[line.case] or {}
    -- A line from elsewhere replaces ours in every report, so ours no longer counts.
    attempt[line.variant] = line.build == native.build and line.device == here and line.seed == seed and line or nil
    attempts[line.case] = attempt
    if line.variant ~= log.SETUP then attempt[log.SETUP] = nil end
  end)
  if not readable then error("log: " .. why, 0) end
  return attempts
end

---@param attempt Attempt?
---@return "new"|"failed"|"done" state a case that was cut off part way counts as new
---@return Line[]? lines of a case that is done
function resume.state(attempt)
  local latest
  for _, line in pairs(attempt or {}) do
    if not latest or (line.time or "") > (latest.time or "") then latest = line end
  end
  if not (attempt and latest) then return "new" end
  if attempt[log.SETUP] then return "failed" end
  local lines = {}
  for i, name in ipairs(latest.variants or {}) do
    lines[i] = attempt[name]
    if not lines[i] then return "new" end
    if not lines[i].ok then return "failed" end
  end
  return lines[1] and "done" or "new", lines
end

return resume

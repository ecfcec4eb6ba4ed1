-- tilua compare OLD NEW
local grid = require "tilua.base.grid"
local identity = require "tilua.report.identity"
local json = require "tilua.base.json"
local log = require "tilua.report.log"
local results = require "tilua.report.results"
local significance = require "tilua.report.significance"

---@class Pair
---@field row Row the new one, or else the old
---@field old? Line
---@field new? Line

local DEFAULT_THRESHOLD, CLOCK_TOLERANCE = "2", 0.02

local VERDICTS = { "slower", "newly failing", "missing", "faster", "same", "unclear", "fixed", "still failing", "new" }
local REGRESSIONS = { slower = true, ["newly failing"] = true, missing = true }
local DOUBTS = { unclear = true, ["still failing"] = true }

---A result can be in several pairs: a line that has no `args` matches the other log's for every value.
---@param olds Results[]
---@param news Results[]
---@return Pair[] pairs in the old log's order, then those that only the new one has
local function pair_up(olds, news)
  local list, indexes, rows, paired = {}, {}, {}, {}
  for _, result in ipairs(news) do
    indexes[result.name] = identity.index()
    for _, row in ipairs(result.rows) do
      indexes[result.name]:add(row.line)
      rows[row.line] = row
    end
  end
  for _, result in ipairs(olds) do
    local index = indexes[result.name] or identity.index()
    for _, row in ipairs(result.rows) do
      local matches = index:find(row.line, row.line.variant)
      if not matches[1] then list[#list + 1] = { row = row, old = row.line } end
      for _, new in ipairs(matches) do
        list[#list + 1], paired[new] = { row = rows[new], old = row.line, new = new }, true
      end
    end
  end
  for _, result in ipairs(news) do
    for _, row in ipairs(result.rows) do
      if not paired[row.line] then list[#list + 1] = { row = row, new = row.line } end
    end
  end
  return list
end

---@param old Line?
---@param new Line?
---@param threshold number
---@return string
local function verdict_on(old, new, threshold)
  if not old then return new and new.ok and "new" or "newly failing" end
  if not new then return old.variant == log.SETUP and "fixed" or "missing" end
  if old.ok and new.ok then return significance.of_change(old, new, threshold) end
  return new.ok and "fixed" or old.ok and "newly failing" or "still failing"
end

---@param old Line
---@param new Line
---@param warnings table<string, boolean> gains each reason to doubt that the two can be compared
local function doubt(old, new, warnings)
  for _, field in ipairs { "device", "driver" } do
    if old[field] ~= new[field] then
      warnings[("the %ss differ: %s, then %s"):format(field, old[field] or "none", new[field] or "none")] = true
    end
  end
  if old.device == "cpu" and new.device == "cpu" then warnings["these are times of the CPU reference"] = true end
  if old.throttled or new.throttled then warnings["the GPU was throttled in some cases"] = true end
  if old.clock_mhz and new.clock_mhz and math.abs(new.clock_mhz / old.clock_mhz - 1) > CLOCK_TOLERANCE then
    warnings["the GPU's clock differs in some cases"] = true
  end
end

---The parameters to show for each experiment: those that tell its cases apart, within a log or between the two.
---@param list Pair[]
---@return table<string, string[]>
local function telling_parameters(list)
  local rows, names = {}, {}
  for _, pair in ipairs(list) do
    local experiment = pair.row.line.experiment
    rows[experiment] = rows[experiment] or {}
    table.insert(rows[experiment], pair.row)
  end
  for experiment in pairs(rows) do names[experiment] = results.classify_parameters(rows[experiment]) end
  return names
end

---@param pair Pair
---@param names string[]
---@param verdict string
---@return string[]
local function table_row(pair, names, verdict)
  local line, old_us, new_us = pair.row.line, (pair.old or {}).us, (pair.new or {}).us
  return {
    line.experiment, results.settings(pair.row, names), line.variant, grid.figure(old_us), grid.figure(new_us),
    old_us and new_us and ("%+.1f%%"):format(100 * (new_us / old_us - 1)) or "", verdict,
  }
end

---@param counts table<string, integer>
---@return string
local function summary(counts)
  local parts = {}
  for _, verdict in ipairs(VERDICTS) do parts[#parts + 1] = counts[verdict] and counts[verdict] .. " " .. verdict end
  return table.concat(parts, ", ")
end

---@param args table
---@param refuse fun(message: string)
---@return integer
local function main(args, refuse)
  local percent = tonumber(args.threshold:match "^(.-)%%?$")
  if not (percent and percent >= 0 and percent < math.huge) then
    refuse(("--threshold %s: expected a percentage of 0 or more"):format(args.threshold))
  end
  local function read(path) return results.of_logs({ path }, refuse, { any_device = true }) end
  local list = pair_up(read(args.old), read(args.new))
  local names, rows, counts, warnings, status = telling_parameters(list), {}, {}, {}, 0
  for i, pair in ipairs(list) do
    local verdict = verdict_on(pair.old, pair.new, percent / 100)
    rows[i] = table_row(pair, names[pair.row.line.experiment], verdict)
    counts[verdict] = (counts[verdict] or 0) + 1
    if pair.old and pair.new then doubt(pair.old, pair.new, warnings) end
    if REGRESSIONS[verdict] or args.strict and DOUBTS[verdict] then status = 1 end
  end
  for _, warning in ipairs(json.sorted_keys(warnings)) do
    io.stderr:write("warning: ", grid.printable(warning), "\n")
  end
  print(grid.format({ "experiment", "case", "variant", "old us", "new us", "change", "verdict" }, rows))
  print(("\n%s (threshold %g%%)"):format(summary(counts), percent))
  return status
end

---@type Command
return {
  summary = "Judge one log against another; a regression exits with 1.",
  define = function(parser)
    parser:argument("old", "The log to compare with."):argname "OLD"
    parser:argument("new", "The log to judge."):argname "NEW"
    parser:option("--threshold", "The smallest change that counts.", DEFAULT_THRESHOLD):argname "PERCENT"
    parser:flag("--strict", "Exit with 1 also if a result is unclear or still failing.")
  end,
  main = main,
}

-- Merges log lines into one set of results for each experiment: the last line of each identity, with its speed-up.
local identity = require "tilua.report.identity"
local json = require "tilua.base.json"
local log = require "tilua.report.log"
local shallow_copy = require "tilua.base.shallow_copy"
local values = require "tilua.report.values"

---@class Row
---@field line Line
---@field params table<string, any> the line's, and the T.arg values that it was given
---@field speedup? number the baseline's time over this one's
---@field is_baseline boolean

---@class Results
---@field name string the experiment's
---@field rows Row[]
---@field varying string[] the parameters that tell its cases apart
---@field fixed string[] those that are the same in every case
---@field many_devices boolean
---@field many_builds boolean whether it holds several, and keeps them apart

---Which of two lines of one result replaces the other. By default the later does, if they come from one device.
---@alias Merging { any_device: boolean?, each_build: boolean? }

local results = {}

---The fields of a line that a plot can go by, as it can by a parameter.
results.FIELDS = { "variant", "device", "build" }

---@class Pile
---@field name string
---@field index CaseIndex of the lines that nothing has replaced
---@field places table<Line, integer> the same lines, and the order in which they came
---@field count integer
---@field merging Merging

---A parameter that is called build is what --series means by that.
---@param pile Pile
---@param line Line
---@return boolean
local function keeps_build(pile, line)
  return pile.merging.each_build and line.params.build == nil and (line.args or {}).build == nil or false
end

---@param pile Pile
---@param a Line
---@param b Line
---@return boolean
local function same_build(pile, a, b)
  return a.build == b.build or not (a.build and b.build and keeps_build(pile, a))
end

---@param pile Pile
---@param line Line
local function add(pile, line)
  -- A case that raises while it is being built replaces all its variants, and is forgiven once it has been built.
  for _, old in ipairs(pile.index:find(line)) do
    local is_outdated = old.variant == line.variant or old.variant == log.SETUP or line.variant == log.SETUP
    if is_outdated and (pile.merging.any_device or identity.same_device(old, line)) and same_build(pile, old, line) then
      pile.index:remove(old)
      pile.places[old] = nil
    end
  end
  pile.index:add(line)
  pile.count = pile.count + 1
  pile.places[line] = pile.count
end

---A T.arg goes by its name, unless that is a parameter's with another value.
---@param line Line
---@return table<string, any>
local function params_and_args(line)
  if next(line.args or {}) == nil then return line.params end
  local params = shallow_copy(line.params)
  for name, value in pairs(line.args) do
    if params[name] == nil then
      params[name] = value
    elseif not (identity.equal(params[name], value) or identity.is_swept(line, name)) then
      params["arg." .. name] = value
    end
  end
  return params
end

---Whether a parameter says nothing that the others do not: a table whose fields were all copied out of it.
---@param value any
---@param params table
---@return boolean
local function is_spelt_out(value, params)
  if type(value) ~= "table" or next(value) == nil then return false end
  for name, field in pairs(value) do
    if params[name] == nil or values.show(params[name]) ~= values.show(field) then return false end
  end
  return true
end

---@param rows Row[]
---@return string[] varying, string[] fixed
function results.classify_parameters(rows)
  local seen = {}
  for _, row in ipairs(rows) do
    for name, value in pairs(row.params) do
      local text = values.show(value)
      local parameter = seen[name] or { first = text, count = 0 }
      parameter.count, parameter.varies = parameter.count + 1, parameter.varies or text ~= parameter.first
      parameter.shown, seen[name] = parameter.shown or not is_spelt_out(value, row.params), parameter
    end
  end
  local varying, fixed = {}, {}
  for _, name in ipairs(json.sorted_keys(seen)) do
    local parameter = seen[name]
    if parameter.shown then table.insert((parameter.varies or parameter.count < #rows) and varying or fixed, name) end
  end
  return varying, fixed
end

---@param pile Pile
---@param line Line
---@return Row
local function new_row(pile, line)
  local row = { line = line, params = params_and_args(line), is_baseline = line.baseline == line.variant }
  local peers = row.is_baseline and { line } or line.baseline and pile.index:find(line, line.baseline) or {}
  for _, baseline in ipairs(peers) do
    local is_peer = baseline.device == line.device and same_build(pile, baseline, line)
    if baseline.us and line.us and is_peer then row.speedup = baseline.us / line.us end
  end
  return row
end

---@param pile Pile
---@return Results
local function finish(pile)
  local rows, places = {}, pile.places
  for line in pairs(places) do rows[#rows + 1] = new_row(pile, line) end
  table.sort(rows, function(a, b) return places[a.line] < places[b.line] end)
  local varying, fixed = results.classify_parameters(rows)
  return {
    name = pile.name, rows = rows, varying = varying, fixed = fixed,
    many_devices = #results.distinct(rows, "device") > 1,
    many_builds = keeps_build(pile, rows[1].line) and #results.distinct(rows, "build") > 1,
  }
end

---@param feed fun(visit: fun(line: Line))
---@param merging? Merging
---@return Results[] in the order in which they first appear, with their rows in the order of the lines
local function collect(feed, merging)
  local piles, by_name = {}, {}
  feed(function(line)
    local name = line.experiment
    if not by_name[name] then
      by_name[name] = { name = name, index = identity.index(), places = {}, count = 0, merging = merging or {} }
      piles[#piles + 1] = by_name[name]
    end
    add(by_name[name], line)
  end)
  local all = {}
  for i, pile in ipairs(piles) do all[i] = finish(pile) end
  return all
end

---@param lines Line[]
---@return Results[]
function results.of_lines(lines)
  return collect(function(visit)
    for _, line in ipairs(lines) do visit(line) end
  end)
end

---The values that a column takes, numbers first and rising, and the place of each among them.
---@param rows Row[]
---@param value_of fun(row: Row): any
---@return string[] texts, table<string, integer> places
function results.levels(rows, value_of)
  local numbers, texts, places = {}, {}, {}
  for _, row in ipairs(rows) do
    local value = value_of(row)
    local text = values.show(value)
    if not numbers[text] then
      numbers[text], texts[#texts + 1] = type(value) == "number" and value or math.huge, text
    end
  end
  table.sort(texts, function(a, b)
    if numbers[a] ~= numbers[b] then return numbers[a] < numbers[b] end
    return a < b
  end)
  for i, text in ipairs(texts) do places[text] = i end
  return texts, places
end

---Orders the rows by their parameters, so that a report does not depend on how the sweep was split or resumed.
---@param result Results
local function sort_rows(result)
  local parts, keys = {}, {}
  for i in ipairs(result.rows) do parts[i] = {} end
  for _, name in ipairs(result.varying) do
    local _, places = results.levels(result.rows, function(row) return row.params[name] end)
    for i, row in ipairs(result.rows) do
      table.insert(parts[i], ("%08d"):format(places[values.show(row.params[name])]))
    end
  end
  for i, row in ipairs(result.rows) do
    local line = row.line
    local case = json.encode(row.params) .. (line.case or "") .. "\0" .. (line.device or "") .. "\0"
      .. (result.many_builds and line.build or "") .. "\0"
    keys[row] = table.concat(parts[i]) .. case .. (row.is_baseline and "1" or "0") .. line.variant
  end
  table.sort(result.rows, function(a, b) return keys[a] < keys[b] end)
end

---Reads logs in order, warning of the lines that it skips.
---@param paths string[]
---@param refuse fun(message: string) called for a file that cannot be read
---@param merging? Merging
---@return Results[]
function results.of_logs(paths, refuse, merging)
  local all = collect(function(visit)
    for _, path in ipairs(paths) do
      local sound = 0
      local damaged, why = log.each(path, function(line)
        sound = sound + 1
        visit(line)
      end)
      if not damaged then return refuse(why --[[@as string]]) end
      if sound == 0 and #damaged > 1 then refuse(path .. " is not a log, which has one JSON object a line") end
      if damaged[1] then
        io.stderr:write(("warning: %s: skipped %d damaged line%s, from line %d\n"):format(path, #damaged,
          #damaged == 1 and "" or "s", damaged[1]))
      end
    end
  end, merging)
  if #all == 0 then refuse("no results in " .. table.concat(paths, ", ")) end
  for _, result in ipairs(all) do sort_rows(result) end
  return all
end

---The different values that a field of the lines has, sorted.
---@param rows Row[]
---@param field string
---@return string[]
function results.distinct(rows, field)
  local seen = {}
  for _, row in ipairs(rows) do
    if row.line[field] ~= nil then seen[values.show(row.line[field])] = true end
  end
  return json.sorted_keys(seen)
end

---Some of a row's parameters, as "k=768 m=4096".
---@param row Row
---@param names string[]
---@return string
function results.settings(row, names)
  local words = {}
  for _, name in ipairs(names) do
    if row.params[name] ~= nil then words[#words + 1] = name .. "=" .. values.show(row.params[name]) end
  end
  return table.concat(words, " ")
end

---What tells a row from the others, as "m=4096 tilua" or "m=4096 tilua on NVIDIA H200".
---@param result Results
---@param row Row
---@return string
function results.label(result, row)
  local settings, line = results.settings(row, result.varying), row.line
  local place = result.many_devices and line.device and " on " .. line.device or ""
  if result.many_builds and line.build then place = place .. ", build " .. line.build end
  return (settings == "" and "" or settings .. " ") .. line.variant .. place
end

return results

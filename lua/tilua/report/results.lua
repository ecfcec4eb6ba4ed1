-- Merges log lines into one set of results for each experiment: the last line of each identity, with its speed-up.
local json = require "tilua.json"
local log = require "tilua.lab.log"
local values = require "tilua.lab.values"

---@class Row
---@field line Line
---@field case string the parameters as JSON, which with the variant is the row's identity
---@field speedup? number the baseline's time over this one's
---@field is_baseline boolean

---@class Results
---@field name string the experiment's
---@field rows Row[]
---@field varying string[] the parameters that tell its cases apart
---@field fixed string[] those that are the same in every case

local results = {}

---@alias Pile { name: string, rows: Row[], by_case: table<string, table<string, Row>>, unbuilt: table<string, Row> }

---@param pile Pile
---@param line Line
local function add(pile, line)
  local case = json.encode(line.params)
  local variants = pile.by_case[case] or {}
  local row = variants[line.variant]
  if not row then
    row = { case = case, line = line, is_baseline = false }
    pile.rows[#pile.rows + 1], variants[line.variant], pile.by_case[case] = row, row, variants
  end
  row.line = line
  -- A case that raised while it was being built is forgiven once it has been built.
  local key = line.case or case
  if line.variant == log.SETUP then
    pile.unbuilt[key] = row
  elseif pile.unbuilt[key] then
    pile.unbuilt[key].line, pile.unbuilt[key] = nil, nil
  end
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
local function classify_parameters(rows)
  local seen = {}
  for _, row in ipairs(rows) do
    for name, value in pairs(row.line.params) do
      local text = values.show(value)
      local parameter = seen[name] or { first = text, count = 0 }
      parameter.count, parameter.varies = parameter.count + 1, parameter.varies or text ~= parameter.first
      parameter.shown, seen[name] = parameter.shown or not is_spelt_out(value, row.line.params), parameter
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
---@return Results
local function finish(pile)
  local rows = {}
  for _, row in ipairs(pile.rows) do
    local line = row.line
    if line then
      local baseline = (pile.by_case[row.case][line.baseline] or {}).line
      row.is_baseline = baseline == line
      if baseline and baseline.us and line.us and baseline.device == line.device then
        row.speedup = baseline.us / line.us
      end
      rows[#rows + 1] = row
    end
  end
  local varying, fixed = classify_parameters(rows)
  return { name = pile.name, rows = rows, varying = varying, fixed = fixed }
end

---@param feed fun(visit: fun(line: Line))
---@return Results[] in the order in which they first appear, as are their rows
local function collect(feed)
  local piles, by_name = {}, {}
  feed(function(line)
    local name = line.experiment
    if not by_name[name] then
      by_name[name] = { name = name, rows = {}, by_case = {}, unbuilt = {} }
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
    local _, places = results.levels(result.rows, function(row) return row.line.params[name] end)
    for i, row in ipairs(result.rows) do
      table.insert(parts[i], ("%08d"):format(places[values.show(row.line.params[name])]))
    end
  end
  for i, row in ipairs(result.rows) do
    keys[row] = table.concat(parts[i]) .. row.case .. (row.is_baseline and "1" or "0") .. row.line.variant
  end
  table.sort(result.rows, function(a, b) return keys[a] < keys[b] end)
end

---Reads logs in order, warning of the lines that it skips.
---@param paths string[]
---@param refuse fun(message: string) called for a file that cannot be read
---@return Results[]
function results.of_logs(paths, refuse)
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
  end)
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

---Some of a line's parameters, as "k=768 m=4096".
---@param line Line
---@param names string[]
---@return string
function results.settings(line, names)
  local words = {}
  for _, name in ipairs(names) do
    if line.params[name] ~= nil then words[#words + 1] = name .. "=" .. values.show(line.params[name]) end
  end
  return table.concat(words, " ")
end

return results

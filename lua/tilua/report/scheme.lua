-- What stands for what in an experiment's plots: what goes along x, what the series are, and what gets a panel.
local json = require "tilua.base.json"
local results = require "tilua.report.results"
local values = require "tilua.report.values"

---A parameter, the variant, the device or the build.
---@class Dimension
---@field name string
---@field texts string[] its values as shown, in order
---@field places table<string, integer>
---@field numbers? number[] the same, if all are finite numbers
---@field is_parameter? boolean
---@field text fun(row: Row): string

---@class Scheme
---@field rows Row[] those with a time
---@field result Results
---@field wanted Wanted
---@field x Dimension with one value, if x is measured
---@field measured_x? Measure
---@field series Dimension
---@field others Dimension[] what else it takes to tell the rows apart
---@field second? Dimension the parameter for a heat map's other axis

local MAX_COLOURS = 10

---@param rows Row[]
---@param name string
---@param value_of fun(row: Row): any
---@return Dimension
local function new_dimension(rows, name, value_of)
  local texts, places = results.levels(rows, value_of)
  local numbers, numeric = {}, true
  for _, row in ipairs(rows) do
    numeric = numeric and type(value_of(row)) == "number" and math.abs(value_of(row)) < 1e30
  end
  for i, text in ipairs(texts) do numbers[i] = tonumber(text) end
  local function text(row) return values.show(value_of(row)) end
  return { name = name, texts = texts, places = places, numbers = numeric and numbers or nil, text = text }
end

---Every parameter, those that were swept before those derived from them, and then those with fewer values first.
---@param rows Row[]
---@return Dimension[]
local function parameter_dimensions(rows)
  local names, list, order = {}, {}, {}
  for _, row in ipairs(rows) do
    for name in pairs(row.params) do names[name] = true end
  end
  for i, name in ipairs(json.sorted_keys(names)) do
    list[i] = new_dimension(rows, name, function(row) return row.params[name] end)
    list[i].is_parameter = true
    local swept = (" " .. (rows[1].line.case or "")):find(" " .. name .. "=", 1, true)
    order[list[i]] = ("%d %08d %s"):format(swept and 0 or 1, #list[i].texts, name)
  end
  table.sort(list, function(a, b) return order[a] < order[b] end)
  return list
end

---The candidates that tell apart rows which `given`, and the candidates before them, do not.
---@param rows Row[]
---@param given Dimension[]
---@param candidates Dimension[]
---@return Dimension[]
local function independent(rows, given, candidates)
  local classes, count, kept = {}, 1, {}
  local function splits(dimension)
    local numbering, before = {}, count
    count = 0
    for i, row in ipairs(rows) do
      local pair = (classes[i] or 0) * (#rows + 1) + dimension.places[dimension.text(row)]
      if not numbering[pair] then count, numbering[pair] = count + 1, count + 1 end
      classes[i] = numbering[pair]
    end
    return count > before
  end
  for _, dimension in ipairs(given) do splits(dimension) end
  for _, dimension in ipairs(candidates) do kept[#kept + 1] = splits(dimension) and dimension or nil end
  return kept
end

---The dimension that best fills an axis: a numeric one before any other, then the one with the most values.
---@param list Dimension[]
---@param except Dimension?
---@return Dimension?
local function richest(list, except)
  local best, most = nil, 0
  for _, dimension in ipairs(list) do
    local worth = #dimension.texts + (dimension.numbers and 1e9 or 0)
    if dimension ~= except and worth > most then best, most = dimension, worth end
  end
  return best
end

---What can be named for an axis or the series. A parameter goes before a field of its name.
---@param rows Row[]
---@param parameters Dimension[]
---@return table<string, Dimension> named
---@return table<string, Dimension> fields
local function dimensions_by_name(rows, parameters)
  local named, fields = {}, {}
  for _, name in ipairs(results.FIELDS) do
    fields[name] = new_dimension(rows, name, function(row) return row.line[name] end)
    named[name] = fields[name]
  end
  for _, dimension in ipairs(parameters) do named[dimension.name] = dimension end
  return named, fields
end

---Devices never share a curve: each is a series if the variants need none, and otherwise gets a panel.
---@param result Results
---@param rows Row[] those with a time
---@param wanted Wanted
---@param measures table<string, Measure>
---@return Scheme
return function(result, rows, wanted, measures)
  local parameters = parameter_dimensions(rows)
  local named, fields = dimensions_by_name(rows, parameters)
  local variant, device = fields.variant, result.many_devices and fields.device or nil
  local series, measured_x = named[wanted.series], not named[wanted.x] and measures[wanted.x] or nil
  local x = named[wanted.x] or measured_x and new_dimension(rows, measured_x.unit, function() return "" end)
    or richest(independent(rows, { device }, parameters), series) or variant
  if not series then
    local spare = device ~= x and device or independent(rows, { x }, parameters)[1]
    series = (#variant.texts == 1 or x == variant) and spare and #spare.texts <= MAX_COLOURS and spare or variant
  end
  parameters[#parameters + 1] = variant
  parameters[#parameters + 1] = result.many_builds and fields.build or nil
  local others = independent(rows, { x, series, device }, parameters)
  if device and device ~= series and device ~= x then others[#others + 1] = device end
  local swept = {}
  for _, other in ipairs { series, unpack(others) } do
    swept[#swept + 1] = other.is_parameter and other.texts[2] and other or nil
  end
  return {
    result = result, rows = rows, wanted = wanted, x = x, measured_x = measured_x, series = series, others = others,
    second = richest(swept, x),
  }
end

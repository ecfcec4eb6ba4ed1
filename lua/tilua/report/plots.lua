-- An experiment's figures: which there are, and the points, axes, legend and caption of each.
local charts = require "tilua.report.charts"
local grid = require "tilua.base.grid"
local measures = require "tilua.report.measures"
local new_scheme = require "tilua.report.scheme"
local results = require "tilua.report.results"
local scale = require "tilua.report.scale"
local significance = require "tilua.report.significance"

---@alias Panel { title: string, rows: Row[], points: Point[], draw: fun(size: Size): Chart }

---@class Figure
---@field title string
---@field lower? string the title, within a sentence
---@field kind "lines"|"scatter"|"bars"|"heat_map"|"roofline"
---@field caption string
---@field notes string[] what a reader would otherwise miss
---@field legend { series: integer, name: string }[]
---@field legend_title? string
---@field panels Panel[]

---The user's choices.
---@class Wanted
---@field x? string
---@field y? string
---@field series? string
---@field log_x? boolean
---@field log_y? boolean
---@field title? string
---@field size? { width: number, height: number }

local plots = {}

local MAX_PANELS, MAX_BARS, MAX_HEAT_SIDE, MAX_LEGEND, SPREAD_TAIL, LARGEST = 24, 200, 48, 40, 0.1, 1e30

local SPEEDUP = measures.TIMED.speedup

---@param scheme Scheme
---@param row Row
---@param measure Measure
---@return Point
local function point_for(scheme, row, measure)
  local line, y = row.line, measure.of(row) --[[@as number]]
  local fastest, slowest = significance.spread(line, SPREAD_TAIL)
  local a, b = y * (fastest / line.us) ^ (measure.power or 0), y * (slowest / line.us) ^ (measure.power or 0)
  local text = measure.rule and ("%.2f×"):format(y) or (measure.power and grid.figure or measures.text)(y)
  return {
    x = scheme.x.text(row), y = y, low = math.min(a, b), high = math.max(a, b), text = text,
    series = scheme.series.places[scheme.series.text(row)],
    tip = ("%s\n%s%s, %s µs"):format(results.label(scheme.result, row), text,
      measure.rule and "" or " " .. measure.unit, grid.figure(line.us)),
  }
end

---@param by Dimension[]
---@param row Row
---@param equals string
---@return string
local function settings(by, row, equals)
  local words = {}
  for i, dimension in ipairs(by) do words[i] = dimension.name .. equals .. dimension.text(row) end
  return table.concat(words, ", ")
end

---@param value number?
---@param range Range
---@return boolean
local function has_place(value, range)
  return not value or math.abs(value) < LARGEST and not (range.log and value < 0)
end

---The points of the rows that have the measure, and axes that fit them all.
---@param scheme Scheme
---@param measure Measure
---@param x_of? fun(row: Row): number? if x is a number
---@return { row: Row, point: Point }[] found, Axes axes, string[] notes
local function gather(scheme, measure, x_of)
  local found, unplaced, x, y = {}, 0, scale.range(x_of and scheme.wanted.log_x), scale.range(scheme.wanted.log_y)
  for _, row in ipairs(scheme.rows) do
    local across, up = x_of and x_of(row), measure.of(row)
    if up and (across or not x_of) then
      if has_place(across, x) and has_place(up, y) then
        local point = point_for(scheme, row, measure)
        found[#found + 1], point.x = { row = row, point = point }, across or point.x
        for _, value in ipairs { point.y, point.low, point.high } do scale.include(y, value) end
        if across then scale.include(x, across) end
      else
        unplaced = unplaced + 1
      end
    end
  end
  local notes = {}
  notes[1] = unplaced > 0 and ("Left out, as not finite or as negative on a log axis: %d."):format(unplaced) or nil
  notes[#notes + 1] = (x.has_zero or y.has_zero) and "0 stands apart from the log scale." or nil
  if measure.rule or not y.log then scale.include(y, measure.rule or 0) end
  if not x.log then scale.include(x, 0) end
  local axes = { x_title = scheme.x.name, y_title = measure.unit, levels = scheme.x.texts, x = x, y = y }
  axes.rule = measure.rule
  return found, axes, notes
end

---Deals the points into a panel for each combination of `by`.
---@param found { row: Row, point: Point }[]
---@param by Dimension[]
---@param notes string[]
---@return Panel[]
local function deal(found, by, notes)
  local panels, by_title, count = {}, {}, 0
  for _, entry in ipairs(found) do
    local title = settings(by, entry.row, " = ")
    if not by_title[title] then
      by_title[title], count = { title = title, rows = {}, points = {} }, count + 1
      panels[count] = count <= MAX_PANELS and by_title[title] or nil
    end
    table.insert(by_title[title].rows, entry.row)
    table.insert(by_title[title].points, entry.point)
  end
  notes[#notes + 1] = count > MAX_PANELS and ("%d more panels are not shown."):format(count - MAX_PANELS) or nil
  return panels
end

---What each series that is in use stands for.
---@param scheme Scheme
---@param panels { points: Point[] }[]
---@return { series: integer, name: string }[]
local function legend_for(scheme, panels)
  local used, legend = {}, {}
  for _, panel in ipairs(panels) do
    for _, point in ipairs(panel.points) do used[point.series] = true end
  end
  for series, name in ipairs(scheme.series.texts) do
    if used[series] and #legend < MAX_LEGEND then legend[#legend + 1] = { series = series, name = name } end
  end
  return legend
end

---@param scheme Scheme
---@param measure Measure
---@param kind "lines"|"scatter"|"bars"
---@param panels Panel[]
---@param axes Axes
---@param notes string[]
---@return Figure?
local function figure_of(scheme, measure, kind, panels, axes, notes)
  for _, panel in ipairs(panels) do
    function panel.draw(size) return charts[kind](panel.points, axes, size) end
  end
  local spread = "Medians, with the spread from the 10th to the 90th percentile of the samples."
  local against = scheme.measured_x and " against " .. scheme.measured_x.lower or ""
  return panels[1] and {
    title = measure.title .. against, lower = measure.lower .. against, kind = kind, panels = panels, notes = notes,
    caption = kind == "scatter" and "A point for each result, at its median time." or measure.power and spread or "",
    legend = scheme.series ~= scheme.x and legend_for(scheme, panels) or {}, legend_title = scheme.series.name,
  }
end

---@param scheme Scheme
---@param measure Measure
---@return Figure?
local function lines(scheme, measure)
  local found, axes, notes = gather(scheme, measure, function(row) return tonumber(scheme.x.text(row)) end)
  axes.levels = {}
  for _, level in ipairs(scheme.x.numbers) do
    if has_place(level, axes.x) then table.insert(axes.levels, level) end
  end
  return figure_of(scheme, measure, "lines", deal(found, scheme.others, notes), axes, notes)
end

---@param scheme Scheme
---@param measure Measure
---@return Figure?
local function bars(scheme, measure)
  local found, axes, notes = gather(scheme, measure)
  local panels, cut = deal(found, scheme.others, notes), false
  for _, panel in ipairs(panels) do
    for i = #panel.points, MAX_BARS + 1, -1 do panel.points[i], cut = nil, true end
  end
  notes[#notes + 1] = cut and ("A panel shows its first %d bars."):format(MAX_BARS) or nil
  if axes.y.log then axes.y.low = axes.y.low / 2 else scale.include(axes.y, 0) end
  return figure_of(scheme, measure, "bars", panels, axes, notes)
end

---The cases share a panel, and each point is named after its own.
---@param scheme Scheme
---@param measure Measure
---@return Figure?
local function scatter(scheme, measure)
  local found, axes, notes = gather(scheme, measure, scheme.measured_x.of)
  local naming, by = {}, {}
  for _, dimension in ipairs(scheme.others) do
    table.insert((dimension.is_parameter or dimension.name == "variant") and naming or by, dimension)
  end
  for _, entry in ipairs(found) do entry.point.name = settings(naming, entry.row, "=") end
  return figure_of(scheme, measure, "scatter", deal(found, by, notes), axes, notes)
end

---@param scheme Scheme
---@param measure Measure
---@return Figure?
local function against_x(scheme, measure)
  return (scheme.measured_x and scatter or scheme.x.numbers and lines or bars)(scheme, measure)
end

---@param scheme Scheme
---@param measure Measure
---@return Figure?
local function heat_maps(scheme, measure)
  local x, y, by = scheme.x, scheme.second, {}
  if not (y and x.is_parameter) or math.max(#x.texts, #y.texts) > MAX_HEAT_SIDE then return nil end
  for _, dimension in ipairs { scheme.series, unpack(scheme.others) } do
    by[#by + 1] = dimension ~= y and #dimension.texts > 1 and dimension or nil
  end
  local found, axes, notes = gather(scheme, measure)
  local panels = deal(found, by, notes)
  axes.y_title = y.name
  for _, panel in ipairs(panels) do
    for i, point in ipairs(panel.points) do point.row = y.text(panel.rows[i]) end
    function panel.draw(size) return charts.heat_map(panel.points, axes, y.texts, size) end
  end
  return panels[1] and {
    title = ("%s, by %s and %s"):format(measure.title, x.name, y.name), kind = "heat_map", panels = panels,
    notes = notes, legend = {}, caption = measure.rule and "Blue is faster than the baseline, orange slower."
      or measure.unit .. "; darker is more.",
  }
end

---@param scheme Scheme
---@return Figure?
local function roofline(scheme)
  local points, peaks = {}, nil
  for _, row in ipairs(scheme.rows) do
    local line = row.line
    if line.tflops and line.gbps then
      points[#points + 1] = point_for(scheme, row, measures.TIMED.tflops)
      points[#points].x = 1e3 * line.tflops / line.gbps
      peaks = line.peak_tflops and line.peak_gbps and { tflops = line.peak_tflops, gbps = line.peak_gbps } or peaks
    end
  end
  if #results.distinct(scheme.rows, "device") > 1 then peaks = nil end
  local function draw(size) return charts.roofline(points, peaks, size) end
  local panels = { { title = "", points = points, draw = draw } }
  return points[1] and {
    title = "Roofline", kind = "roofline", panels = panels, notes = {},
    legend = legend_for(scheme, panels), legend_title = scheme.series.name,
    caption = "Bytes are the least that must cross the memory bus. " .. (peaks
      and "The roof is the card's peak bandwidth and arithmetic." or "The log gives no one card's peaks for a roof."),
  }
end

---@param result Results
---@param wanted Wanted
---@return Scheme? scheme nil if nothing was timed
---@return Measure y
local function arrange(result, wanted)
  local rows, named = {}, measures.by_name { result }
  for _, row in ipairs(result.rows) do rows[#rows + 1] = row.line.us and row or nil end
  return rows[1] and new_scheme(result, rows, wanted, named), named[wanted.y] or measures.natural(rows)
end

---One measure against x.
---@param result Results
---@param wanted Wanted
---@return Figure?
function plots.main_figure(result, wanted)
  local scheme, measure = arrange(result, wanted)
  return scheme and against_x(scheme, measure)
end

---@param result Results
---@param wanted Wanted
---@return Figure[]
function plots.figures(result, wanted)
  local figures, scheme, measure = {}, arrange(result, wanted)
  if not scheme then return figures end
  for _, draw in ipairs { against_x, heat_maps } do
    figures[#figures + 1] = draw(scheme, measure)
    if measure ~= SPEEDUP and scheme.measured_x ~= SPEEDUP then figures[#figures + 1] = draw(scheme, SPEEDUP) end
  end
  figures[#figures + 1] = roofline(scheme)
  return figures
end

return plots

-- Draws charts as SVG. It knows nothing of logs: plots.lua decides what to draw.
local canvas = require "tilua.report.canvas"
local marks = require "tilua.report.marks"
local markup = require "tilua.report.markup"
local scale = require "tilua.report.scale"

local tag, label, segment = markup.tag, canvas.label, canvas.segment

---@class Point
---@field x any a number, or for bars and heat maps a label
---@field y number
---@field low number the spread around y
---@field high number
---@field series integer from 1
---@field text string y, as it is written
---@field tip string shown on hovering
---@field name? string written beside it in a scatter plot
---@field row? string a heat map's second label

---@class Axes
---@field x_title string
---@field y_title string
---@field levels any[] the values of x, in order
---@field x Range of all the panels, where x is a number
---@field y Range
---@field rule? number a y to mark, such as a speed-up of 1

local charts = {}

local MAX_LABEL, MAX_MARKERS, MAX_NAMED, INSET = 36, 400, 40, 12
local BAR, BAR_PITCH, GROUP_GAP, BELOW_BARS, VALUE_ROOM = 14, 16, 10, 40, 62
local LEAST_SQUEEZE, MOST_STRETCH = 0.8, 2

---@param points Point[] of one series, by rising x
---@param x Scale
---@param y Scale
---@param every integer one point in so many gets a marker
---@return Markup[]
local function curve(points, x, y, every)
  local series, path, band, markers = points[1].series, {}, {}, {}
  local class = marks.class(series)
  for i, point in ipairs(points) do
    local across = x.at(point.x)
    path[i] = ("%.1f,%.1f"):format(across, y.at(point.y))
    band[i] = ("%.1f,%.1f"):format(across, y.at(point.high))
    band[2 * #points + 1 - i] = ("%.1f,%.1f"):format(across, y.at(point.low))
    markers[i] = (i - 1) % every == 0 and {
      segment("whisker " .. class, across, y.at(point.low), across, y.at(point.high)),
      marks.marker(series, across, y.at(point.y), point.tip),
    }
  end
  return {
    tag("polygon", { class = "band " .. class, points = table.concat(band, " ") }),
    tag("polyline", { class = "curve " .. class, points = table.concat(path, " "),
      ["stroke-dasharray"] = marks.dash(series) }),
    markers,
  }
end

---A curve for each series, with its spread, over a numeric x.
---@param points Point[]
---@param axes Axes
---@param size Size
---@return Chart
function charts.lines(points, axes, size)
  local frame, curves, run = canvas.frame(size, axes.y), {}, {}
  local x = scale.of_levels(axes.levels, frame.left + INSET, frame.right - INSET, axes.x.log)
  local every = math.ceil(math.max(#points / MAX_MARKERS, INSET * #axes.levels / (frame.right - frame.left)))
  table.sort(points, function(a, b) return a.series < b.series or a.series == b.series and a.x < b.x end)
  for i, point in ipairs(points) do
    run[#run + 1] = point
    if i == #points or points[i + 1].series ~= point.series then
      curves[#curves + 1], run = curve(run, x, frame.y, #run > 2 * every and every or 1), {}
    end
  end
  return canvas.framed(frame, x, axes, curves)
end

---Markers, less those that another of their series would hide.
---@param points Point[]
---@param x Scale
---@param y Scale
---@return Markup[]
local function dots(points, x, y)
  local parts, drawn = {}, {}
  for _, point in ipairs(points) do
    local across, up = x.at(point.x), y.at(point.y)
    local spot = ("%.0f %.0f %d"):format(across / 2, up / 2, point.series)
    if not drawn[spot] then parts[#parts + 1], drawn[spot] = marks.marker(point.series, across, up, point.tip), true end
  end
  return parts
end

---Each point's name, to its right or its left, if that covers no marker and no other name.
---@param points Point[]
---@param x Scale
---@param frame ChartFrame
---@return Markup[]
local function names(points, x, frame)
  local parts, taken = {}, {}
  for i, point in ipairs(points) do taken[i] = { left = x.at(point.x) - 5, width = 10, y = frame.y.at(point.y) } end
  local function place(text, left, y)
    local width = canvas.width_of(text)
    for _, box in ipairs(taken) do
      if math.abs(box.y - y) < 10 and left < box.left + box.width and box.left < left + width then return false end
    end
    if left < frame.left or left + width > frame.width then return false end
    taken[#taken + 1] = { left = left, width = width, y = y }
    return true
  end
  for i, point in ipairs(points) do
    local text, across, y = markup.clip(point.name, MAX_LABEL), x.at(point.x), taken[i].y
    parts[i] = text ~= "" and (place(text, across + 8, y) and label(across + 8, y + 4, "start", text)
      or place(text, across - 8 - canvas.width_of(text), y) and label(across - 8, y + 4, "end", text))
  end
  return parts
end

---A marker for each point, where x was measured too.
---@param points Point[]
---@param axes Axes
---@param size Size
---@return Chart
function charts.scatter(points, axes, size)
  local frame = canvas.frame(size, axes.y)
  local x = scale.over(axes.x, frame.left + INSET, frame.right - INSET)
  return canvas.framed(frame, x, axes, { dots(points, x, frame.y), #points <= MAX_NAMED and names(points, x, frame) })
end

---@param labels string[]
---@param size Size
---@return number pixels
local function room_for(labels, size)
  return math.min(canvas.widest(labels), MAX_LABEL * canvas.CHARACTER, 0.46 * size.width)
end

---@param point Point
---@param y Scale
---@param top number
---@param height number
---@return Markup[]
local function bar(point, y, top, height)
  local base, middle = y.at(math.max(y.low, 0)), top + height / 2
  local left, right = math.min(base, y.at(point.y)), math.max(base, y.at(point.y))
  return {
    tag("rect", { class = "bar " .. marks.class(point.series), x = left, y = top, width = right - left, height = height,
      tag("title", { point.tip }) }),
    segment("spread", y.at(point.low), middle, y.at(point.high), middle),
    label(math.max(right, y.at(point.high)) + 5, middle + 4, "value", point.text),
  }
end

---Sorts the bars, and gives the factor by which they must be stretched to fill the height.
---@param points Point[]
---@param levels string[]
---@param size Size
---@return number
local function arrange_bars(points, levels, size)
  local places, needed = {}, BAR_PITCH * #points
  for i, level in ipairs(levels) do places[level] = i end
  table.sort(points, function(a, b) return places[a.x] < places[b.x] or a.x == b.x and a.series < b.series end)
  if not size.height then return 1 end
  for i, point in ipairs(points) do
    if i == #points or points[i + 1].x ~= point.x then needed = needed + GROUP_GAP end
  end
  return math.max(LEAST_SQUEEZE, math.min(MOST_STRETCH, (size.height - canvas.TOP - BELOW_BARS) / needed))
end

---Horizontal bars, in a group for each label. Each has its series' marker at its foot.
---@param points Point[]
---@param axes Axes
---@param size Size
---@return Chart
function charts.bars(points, axes, size)
  local room, stretch = room_for(axes.levels, size), arrange_bars(points, axes.levels, size)
  local left, right, bars, top, group_top = room + 30, size.width - VALUE_ROOM, {}, canvas.TOP, canvas.TOP
  local y = scale.over(axes.y, left, right)
  for i, point in ipairs(points) do
    local marker = marks.marker(point.series, left - 10, top + stretch * BAR / 2)
    bars[#bars + 1], top = { bar(point, y, top, stretch * BAR), marker }, top + stretch * BAR_PITCH
    if i == #points or points[i + 1].x ~= point.x then
      bars[#bars + 1] = label(left - 22, (group_top + top) / 2 + 3, "end", canvas.fitted(point.x, room))
      top, group_top = top + stretch * GROUP_GAP, top + stretch * GROUP_GAP
    end
  end
  local parts = { label((left + right) / 2, top + 32, "title middle", canvas.fitted(axes.y_title, right - left + 112)) }
  for i, tick in ipairs(y.ticks) do
    local across = y.at(tick)
    parts[#parts + 1] = segment("grid", across, 4, across, top)
    parts[#parts + 1] = label(across, top + 14, "middle", y.labels[i])
  end
  local rule = axes.rule and segment("rule", y.at(axes.rule), 4, y.at(axes.rule), top)
  return canvas.chart(size.width, top + BELOW_BARS, { parts, rule, bars })
end

---TFLOP/s against FLOPs a byte, under the card's limits if they are known.
---@param points Point[]
---@param peaks { tflops: number, gbps: number }?
---@param size Size
---@return Chart
function charts.roofline(points, peaks, size)
  local across, up = scale.range(true), scale.range(true)
  local ridge = peaks and { x = 1e3 * peaks.tflops / peaks.gbps, y = peaks.tflops }
  for _, list in ipairs { points, { ridge } } do
    for _, point in ipairs(list) do
      scale.include(across, point.x)
      scale.include(up, point.y)
    end
  end
  up.high = 1.3 * up.high
  local frame = canvas.frame(size, up)
  local x, y, roof = scale.log(across.low, across.high * 2, frame.left, frame.right), frame.y, {}
  if peaks and ridge then
    local start, level = math.max(x.low, 1e3 * y.low / peaks.gbps), y.at(peaks.tflops)
    roof = {
      segment("roof", x.at(start), y.at(start * peaks.gbps / 1e3), x.at(ridge.x), level),
      segment("roof", x.at(ridge.x), level, frame.right, level),
      label(frame.right - 2, level - 7, "end value", ("%.0f GB/s, %.0f TFLOP/s"):format(peaks.gbps, peaks.tflops)),
    }
  end
  return canvas.framed(frame, x, { x_title = "FLOPs a byte", y_title = "TFLOP/s" }, { roof, dots(points, x, y) })
end

---One hue from pale to dark; around a rule, orange below it and blue above.
---@param value number
---@param axes Axes
---@param depths Scale from 0 to 100
---@return string fill, boolean is_dark
local function shade(value, axes, depths)
  local rule = axes.rule
  local depth = rule and math.min(1, math.abs(math.log(value / rule) / math.log(2))) ^ 0.7 or depths.at(value) / 100
  return ("hsl(%d 70%% %.0f%%)"):format(rule and value < rule and 24 or 212, 96 - 64 * depth), depth > 0.6
end

---A cell for each point, with `levels` across and `rows` down.
---@param points Point[]
---@param axes Axes its y_title names the rows
---@param rows string[]
---@param size Size
---@return Chart
function charts.heat_map(points, axes, rows, size)
  local room, depths, columns, lines, parts = room_for(rows, size), scale.over(axes.y, 0, 100), {}, {}, {}
  local left, filling = 32 + room, size.height and (size.height - 44) / #rows or math.min(36, 240 / #rows)
  local width, height = (size.width - 8 - left) / #axes.levels, math.max(12, filling)
  local floor, every = 4 + height * #rows, math.ceil(math.min(14 + room_for(axes.levels, size), 56) / width)
  for i, level in ipairs(axes.levels) do
    columns[level] = left + (i - 1) * width
    local text = canvas.fitted(level, every * width)
    parts[#parts + 1] = (i - 1) % every == 0 and label(columns[level] + width / 2, floor + 15, "middle", text)
  end
  for i, row in ipairs(rows) do
    lines[row] = 4 + (i - 1) * height
    parts[#parts + 1] = label(left - 6, lines[row] + height / 2 + 4, "end", canvas.fitted(row, room))
  end
  for _, point in ipairs(points) do
    local x, y, fill, is_dark = columns[point.x], lines[point.row], shade(point.y, axes, depths)
    parts[#parts + 1] = {
      tag("rect", { x = x, y = y, width = width - 1, height = height - 1, fill = fill, tag("title", { point.tip }) }),
      width >= 42 and label(x + width / 2, y + height / 2 + 3.5, is_dark and "middle on-dark" or "middle on-light",
        point.text),
    }
  end
  local x_title = label((left + size.width) / 2, floor + 34, "title middle", axes.x_title)
  return canvas.chart(size.width, floor + 40, { parts, x_title, canvas.upright_title(axes.y_title, floor / 2) })
end

---A layout, from rows of digits that say how full each cell is.
---@param rows string[]
---@return Markup
function charts.layout(rows)
  local by_digit, parts = {}, {}
  for y, row in ipairs(rows) do
    for x, digit in row:gmatch "()([1-9])" do
      by_digit[digit] = by_digit[digit] or {}
      table.insert(by_digit[digit], ("M%d %dh1v1h-1z"):format(x - 1, y - 1))
    end
  end
  for digit = 1, 9 do
    local cells = by_digit[tostring(digit)]
    parts[digit] = cells and tag("path", { class = "bar c0", d = table.concat(cells), opacity = 0.19 + 0.09 * digit })
  end
  local ground = tag("rect", { class = "ground", width = #rows[1], height = #rows })
  return tag("svg", { class = "layout", viewBox = ("0 0 %d %d"):format(#rows[1], #rows), ground, parts })
end

return charts

-- The parts that every chart is drawn from: text, lines, and the frame around two scales.
local markup = require "tilua.report.markup"
local scale = require "tilua.report.scale"
local style = require "tilua.report.style"

local tag = markup.tag

---In pixels. With no height a chart takes the one that suits it, and it never takes less than it needs.
---@alias Size { width: number, height: number? }

---An image that is laid out from the top down.
---@alias Sheet { width: number, y: number, parts: Markup[] }

---@class Chart: Markup
---@field height number

---The box that a chart's points lie in.
---@class ChartFrame
---@field left number
---@field right number
---@field floor number
---@field width number of the whole chart
---@field height number likewise
---@field y Scale

local canvas = {}

local HEIGHT, LEAST_HEIGHT, RIGHT, BOTTOM = 300, 140, 20, 44

canvas.WIDTH, canvas.LEAST_WIDTH, canvas.TOP, canvas.CHARACTER = 520, 220, 12, 6.6

---@param text string
---@return number pixels roughly
function canvas.width_of(text) return markup.length(text) * canvas.CHARACTER end

---@param texts string[]
---@return number pixels
function canvas.widest(texts)
  local widest = 0
  for _, text in ipairs(texts) do widest = math.max(widest, canvas.width_of(text)) end
  return widest
end

---@param text string
---@param pixels number
---@return string
function canvas.fitted(text, pixels) return markup.clip(text, math.floor(pixels / canvas.CHARACTER + 0.01)) end

---@param x number
---@param y number
---@param class string
---@param text string
---@return Markup
function canvas.label(x, y, class, text) return tag("text", { x = x, y = y, class = class, text }) end

---@param class string
---@param x1 number
---@param y1 number
---@param x2 number
---@param y2 number
---@return Markup
function canvas.segment(class, x1, y1, x2, y2)
  return tag("line", { class = class, x1 = x1, y1 = y1, x2 = x2, y2 = y2 })
end

---@param width number
---@param height number
---@param content table
---@return Chart
function canvas.chart(width, height, content)
  local svg = tag("svg", { viewBox = ("0 0 %.5g %.5g"):format(width, height), width = width, height = height, content })
  return { html = svg.html, height = height }
end

---An SVG file that stands alone.
---@param sheet Sheet
---@param size Size at which it is shown
---@param title? string
---@return string
function canvas.file(sheet, size, title)
  return tag("svg", {
    xmlns = "http://www.w3.org/2000/svg", viewBox = ("0 0 %.6g %.6g"):format(sheet.width, sheet.y),
    width = size.width, height = size.height, title and tag("title", { title }) or false,
    tag("style", { markup.raw(style.image) }),
    tag("rect", { class = "card", width = sheet.width, height = sheet.y, rx = 6 }), sheet.parts,
  }).html .. "\n"
end

---The title of an upright axis, in smaller type if it is longer than the chart is high.
---@param text string
---@param middle number
---@return Markup
function canvas.upright_title(text, middle)
  text = canvas.fitted(text, 3 * middle)
  local zoom = math.min(1, 2.3 * middle / canvas.width_of(text))
  local transform = ("translate(13 %.0f) rotate(-90) scale(%.2f)"):format(middle, zoom)
  return tag("text", { class = "title middle", transform = transform, text })
end

---@param size Size
---@param range Range of y
---@return ChartFrame
function canvas.frame(size, range)
  local height = math.max(size.height or HEIGHT, LEAST_HEIGHT)
  local y = scale.over(range, height - BOTTOM, canvas.TOP)
  return {
    left = 28 + canvas.widest(y.labels), right = size.width - RIGHT, floor = height - BOTTOM, width = size.width,
    height = height, y = y,
  }
end

---A chart with two scales: its grid, ticks and titles, and the content over them.
---@param frame ChartFrame
---@param x Scale
---@param axes { x_title: string, y_title: string, rule: number? }
---@param content table
---@return Chart
function canvas.framed(frame, x, axes, content)
  local left, right, floor, y = frame.left, frame.right, frame.floor, frame.y
  local parts = {
    canvas.label((left + right) / 2, frame.height - 6, "title middle", canvas.fitted(axes.x_title, right - left + 40)),
    canvas.upright_title(axes.y_title, (canvas.TOP + floor) / 2),
  }
  for i, tick in ipairs(y.ticks) do
    parts[#parts + 1] = canvas.segment("grid", left, y.at(tick), right, y.at(tick))
    parts[#parts + 1] = canvas.label(left - 6, y.at(tick) + 4, "end", y.labels[i])
  end
  for i, tick in ipairs(x.ticks) do
    parts[#parts + 1] = canvas.segment("grid", x.at(tick), canvas.TOP, x.at(tick), floor)
    parts[#parts + 1] = canvas.label(x.at(tick), floor + 17, "middle", x.labels[i])
  end
  local edge = tag("path", { class = "axis", d = ("M%.1f %.1fV%.1fH%.1f"):format(left, canvas.TOP, floor, right) })
  local rule = axes.rule and canvas.segment("rule", left, y.at(axes.rule), right, y.at(axes.rule))
  return canvas.chart(frame.width, frame.height, { parts, edge, rule or false, content })
end

return canvas

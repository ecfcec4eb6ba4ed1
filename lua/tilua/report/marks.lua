-- How each series is drawn: a colour, and a marker and a dash that tell it apart without the colour.
local markup = require "tilua.report.markup"

local tag = markup.tag

local marks = {}

local COLOURS = 12

-- A circle, a square, a triangle, a diamond, a triangle on its point and a cross. Each serves twice, once hollow.
local SHAPES = {
  "M-3.8 0a3.8 3.8 0 1 0 7.6 0a3.8 3.8 0 1 0-7.6 0z", "M-3.2-3.2h6.4v6.4h-6.4z", "M0-5l4.8 8.2h-9.6z",
  "M0-4.6l4 4.6-4 4.6-4-4.6z", "M0 5l4.8-8.2h-9.6z", "M-1.6-4.6h3.2v3h3v3.2h-3v3h-3.2v-3h-3v-3.2h3z",
}
-- Their number shares no factor with the markers', so 84 series pass before a pair repeats.
local DASHES = { "none", "7 3", "2 2.5", "8 2.5 2 2.5", "13 4", "4 5", "7 2 2 2 2 2" }

marks.KEY_WIDTH = 40

---@param series integer from 1
---@return string
function marks.class(series) return "c" .. (series - 1) % COLOURS end

---@param series integer
---@return string
function marks.dash(series) return DASHES[(series - 1) % #DASHES + 1] end

---@param series integer
---@param x number
---@param y number
---@param tip? string shown on hovering
---@return Markup
function marks.marker(series, x, y, tip)
  local is_hollow = (series + math.floor((series - 1) / #SHAPES)) % 2 == 0
  return tag("path", {
    class = (is_hollow and "hollow " or "dot ") .. marks.class(series), d = SHAPES[(series - 1) % #SHAPES + 1],
    transform = ("translate(%.1f %.1f)"):format(x, y), tip and tag("title", { tip }),
  })
end

---What stands beside a series' name in a legend.
---@param series integer
---@param with_line boolean?
---@param x number
---@param y number
---@return Markup[] key
---@return number width
function marks.key(series, with_line, x, y)
  if not with_line then return { marks.marker(series, x + 6, y) }, 12 end
  local last = x + marks.KEY_WIDTH - 6
  local line = tag("line", { class = "curve " .. marks.class(series), x1 = x, y1 = y, x2 = last, y2 = y,
    ["stroke-dasharray"] = marks.dash(series) })
  return { line, marks.marker(series, last, y) }, marks.KEY_WIDTH
end

return marks

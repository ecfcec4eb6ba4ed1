-- One figure as an SVG file that stands alone, for a paper, a README or a slide.
local canvas = require "tilua.report.canvas"
local marks = require "tilua.report.marks"
local markup = require "tilua.report.markup"
local results = require "tilua.report.results"
local tables = require "tilua.report.tables"

local tag = markup.tag

local MARGIN, LINE, MAX_NAME, MAX_CONTEXT, SHOWN_WIDTH = 14, 17, 48, 240, 780
local PANEL_ASPECT, GROWTH = 1.5, 1.1
local TEXT_CHARACTER, HEADING_CHARACTER = 6, 8.6

---The words above and below the panels.
---@alias Texts { heading: string, context: string, footer: string }

---@param sheet Sheet
---@param text string
---@param class? "heading"
local function add_text(sheet, text, class)
  local most = math.floor((sheet.width - 2 * MARGIN) / (class and HEADING_CHARACTER or TEXT_CHARACTER))
  for _, line in ipairs(markup.wrap(text, most)) do
    sheet.y = sheet.y + LINE
    table.insert(sheet.parts, tag("text", { x = MARGIN, y = sheet.y, class = class, line }))
  end
end

---@param sheet Sheet
---@param figure Figure
local function add_legend(sheet, figure)
  local x, has_lines = math.huge, figure.kind == "lines"
  local most = math.min(MAX_NAME * canvas.CHARACTER, sheet.width - MARGIN - marks.KEY_WIDTH)
  for _, entry in ipairs(figure.legend) do
    local prefix = figure.legend_title == "variant" and "" or figure.legend_title .. " = "
    local name, _, key_width = canvas.fitted(prefix .. entry.name, most), marks.key(entry.series, has_lines, 0, 0)
    local width = key_width + 5 + canvas.width_of(name)
    if x + width > sheet.width then x, sheet.y = MARGIN, sheet.y + LINE + 2 end
    table.insert(sheet.parts, (marks.key(entry.series, has_lines, x, sheet.y - 4)))
    table.insert(sheet.parts, canvas.label(x + key_width + 5, sheet.y, "title", name))
    x = x + width + 12
  end
end

---@param sheet Sheet
---@param panels Panel[] side by side
---@param width number of each
---@param height number? of each, with its title
local function add_panels(sheet, panels, width, height)
  local above, tallest = panels[1].title == "" and 6 or 10 + LINE, 0
  for i, panel in ipairs(panels) do
    local chart = panel.draw { width = width, height = height and height - above }
    local title = canvas.label(MARGIN, -2, "caption", canvas.fitted(panel.title, width - MARGIN))
    local place = ("translate(%.1f %.1f)"):format((i - 1) * width, sheet.y + above)
    table.insert(sheet.parts, tag("g", { transform = place, title, chart }))
    tallest = math.max(tallest, chart.height)
  end
  sheet.y = sheet.y + above + tallest
end

---@param figure Figure
---@param texts Texts
---@param columns integer
---@param size Size
---@return Sheet sheet higher than `size`, if that is too low
local function lay_out(figure, texts, columns, size)
  local sheet, below = { width = size.width, y = 4, parts = {} }, { width = size.width, y = 0, parts = {} }
  add_text(sheet, texts.heading, "heading")
  add_text(sheet, texts.context)
  add_legend(sheet, figure)
  add_text(below, texts.footer)
  local footer = below.y > 0 and below.y + MARGIN or 2
  local height = size.height and (size.height - sheet.y - footer) / math.ceil(#figure.panels / columns)
  for i = 1, #figure.panels, columns do
    add_panels(sheet, { unpack(figure.panels, i, i + columns - 1) }, size.width / columns, height)
  end
  table.insert(sheet.parts, tag("g", { transform = ("translate(0 %.1f)"):format(sheet.y), below.parts }))
  sheet.y = sheet.y + footer
  return sheet
end

---Text keeps its size, unless the figure cannot then fit. It is then laid out larger, to be shrunk as a whole.
---@param figure Figure
---@param texts Texts
---@param size { width: number, height: number }
---@return Sheet
local function fit(figure, texts, size)
  local count = #figure.panels
  local even = math.sqrt(count * size.width / size.height / PANEL_ASPECT)
  local columns = math.ceil(count / math.ceil(count / math.max(1, math.floor(even + 0.5))))
  local zoom = math.max(1, columns * canvas.LEAST_WIDTH / size.width)
  while true do
    local height = zoom * size.height
    local sheet = lay_out(figure, texts, columns, { width = zoom * size.width, height = height })
    if sheet.y <= height + 1 then return { width = sheet.width, y = height, parts = sheet.parts } end
    zoom = GROWTH * zoom
  end
end

---An empty title leaves only what a reader must be warned of: a paper has its own caption.
---@param result Results
---@param figure Figure
---@param title string?
---@return Texts
local function texts_for(result, figure, title)
  local caution, notes = tables.caution(result), table.concat(figure.notes, " ")
  if title == "" then return { heading = "", context = not result.many_devices and caution or "", footer = notes } end
  local fixed = results.settings(result.rows[1], result.fixed)
  local where = caution or results.distinct(result.rows, "device")[1] or "unknown device"
  return {
    heading = title or markup.clip(result.name, MAX_CONTEXT) .. ": " .. figure.lower,
    context = markup.clip(where .. (fixed == "" and "" or " · " .. fixed), MAX_CONTEXT),
    footer = figure.caption .. " " .. notes,
  }
end

---@param result Results
---@param figure Figure
---@param wanted? Wanted
---@return string
return function(result, figure, wanted)
  local size, texts = wanted and wanted.size, texts_for(result, figure, wanted and wanted.title)
  local columns = math.min(2, #figure.panels)
  local sheet = size and fit(figure, texts, size) or lay_out(figure, texts, columns, { width = columns * canvas.WIDTH })
  local zoom = math.max(1, SHOWN_WIDTH / sheet.width)
  size = size or { width = zoom * sheet.width, height = zoom * sheet.y }
  return canvas.file(sheet, size, texts.heading ~= "" and texts.heading or nil)
end

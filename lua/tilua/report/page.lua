-- The HTML report: one page that needs no script, font or other file.
local canvas = require "tilua.report.canvas"
local charts = require "tilua.report.charts"
local grid = require "tilua.base.grid"
local json = require "tilua.base.json"
local marks = require "tilua.report.marks"
local markup = require "tilua.report.markup"
local measures = require "tilua.report.measures"
local plots = require "tilua.report.plots"
local results = require "tilua.report.results"
local shallow_copy = require "tilua.base.shallow_copy"
local style = require "tilua.report.style"
local tables = require "tilua.report.tables"

local tag = markup.tag

-- Beyond these a page is no longer read; --format csv has every row.
local MAX_ROWS, MAX_FAILURES, MAX_LAYOUTS, MAX_SPEEDUPS, MAX_PICTURE_SIDE = 2000, 100, 60, 6, 64

---The first of a list, each turned into markup.
---@generic V
---@param list V[]
---@param most integer
---@param render fun(item: V, i: integer): any
---@return table
local function first(list, most, render)
  local parts = {}
  for i = 1, math.min(#list, most) do parts[i] = render(list[i], i) end
  return parts
end

---@param count integer
---@param what string
---@return Markup|false
local function left_out(count, what)
  return count > 0 and tag("p", { ("%d more %s are not shown."):format(count, what) })
end

---@param value string
---@param meaning string
---@param class? string
---@return Markup
local function fact(value, meaning, class) return tag("div", { tag("b", { class = class, value }), meaning }) end

---@param rows Row[]
---@return Markup[]
local function mean_speedups(rows)
  local sums = {}
  for _, row in ipairs(rows) do
    if row.speedup and not row.is_baseline then
      local name = ("%s over %s"):format(row.line.variant, row.line.baseline)
      local sum = sums[name] or { log = 0, count = 0 }
      sum.log, sum.count, sums[name] = sum.log + math.log(row.speedup), sum.count + 1, sum
    end
  end
  return first(json.sorted_keys(sums), MAX_SPEEDUPS, function(name)
    return fact(("%.2f×"):format(math.exp(sums[name].log / sums[name].count)), name .. ", geometric mean")
  end)
end

---@param result Results
---@param failed integer
---@return Markup
local function facts(result, failed)
  local passed = ("%d of %d"):format(#result.rows - failed, #result.rows)
  local parts = { fact(passed, "results passed", failed > 0 and "failed" or nil) }
  for _, metric in ipairs { measures.TIMED.tflops, measures.TIMED.gbps } do
    local best = 0
    for _, row in ipairs(result.rows) do best = math.max(best, metric.of(row) or 0) end
    if best > 0 then parts[#parts + 1] = fact(grid.figure(best), metric.unit .. " at best") end
  end
  return tag("div", { class = "facts", parts, mean_speedups(result.rows) })
end

---@param figure Figure
---@param size Size? of each plot
---@return table
local function figure_markup(figure, size)
  local legend = first(figure.legend, #figure.legend, function(entry)
    local key, width = marks.key(entry.series, figure.kind == "lines", 0, 7)
    return tag("span", { canvas.chart(width, 14, key), entry.name })
  end)
  local panels = first(figure.panels, #figure.panels, function(panel)
    local chart = panel.draw(size and { width = math.max(size.width, canvas.LEAST_WIDTH), height = size.height }
      or { width = canvas.WIDTH })
    return tag("figure", { panel.title ~= "" and tag("figcaption", { panel.title }), chart })
  end)
  return {
    tag("h2", { figure.title }), tag("p", { table.concat({ figure.caption, unpack(figure.notes) }, " ") }),
    legend[1] and tag("div", { class = "legend", tag("b", { figure.legend_title }), legend }),
    tag("div", { class = size and "panels sized" or "panels", panels }),
  }
end

---@param picture any from a log
---@return boolean
local function is_drawable(picture)
  local rows = type(picture) == "table" and picture.rows
  if type(rows) ~= "table" or #rows == 0 or #rows > MAX_PICTURE_SIDE then return false end
  for i = 1, #rows do
    if type(rows[i]) ~= "string" or #rows[i] > MAX_PICTURE_SIDE then return false end
  end
  return type(picture.size) == "string" and type(picture.density) == "number"
end

---Each different layout, under the first case that used it.
---@param result Results
---@return table|false
local function layouts(result)
  local found, seen = {}, {}
  for _, row in ipairs(result.rows) do
    for _, picture in ipairs(row.line.layouts or {}) do
      local key = is_drawable(picture) and picture.size .. table.concat(picture.rows)
      if key and not seen[key] then found[#found + 1], seen[key] = { picture = picture, row = row }, true end
    end
  end
  local figures = first(found, MAX_LAYOUTS, function(use)
    return tag("figure", {
      tag("figcaption", { results.settings(use.row, result.varying) }), charts.layout(use.picture.rows),
      tag("p", { ("%s, %.3g%% kept"):format(use.picture.size, 100 * use.picture.density) }),
    })
  end)
  return #found > 0 and {
    tag("h2", { "Layouts" }), tag("p", { "The first head of each. A paler cell holds fewer blocks." }),
    tag("div", { class = "panels small", figures }), left_out(#found - MAX_LAYOUTS, "layouts"),
  }
end

---@param result Results
---@return table
local function results_table(result)
  local shown = shallow_copy(result)
  shown.rows = first(result.rows, MAX_ROWS, function(row) return row end)
  local header, rows = tables.cells(shown)
  local function cells(name, texts) return first(texts, #header, function(text) return tag(name, { text }) end) end
  local body = first(rows, #rows, function(texts, i)
    return tag("tr", { class = not shown.rows[i].line.ok and "failed" or nil, cells("td", texts) })
  end)
  return {
    tag("h2", { "Results" }), tag("div", { class = "table", tag("table", { tag("tr", cells("th", header)), body }) }),
    left_out(#result.rows - MAX_ROWS, "rows"),
  }
end

---@param result Results
---@param id string
---@param wanted Wanted
---@return Markup
local function section(result, id, wanted)
  local failures, times = tables.failures(result), results.distinct(result.rows, "time")
  local figures, caution = plots.figures(result, wanted), tables.caution(result)
  local items = first(failures, MAX_FAILURES, function(failure) return tag("li", { failure }) end)
  return tag("section", {
    id = id, tag("h1", { result.name }), tag("p", { results.settings(result.rows[1], result.fixed) }),
    tag("p", { tables.provenance(result), times[1] and "; last run " .. times[#times] }),
    caution and tag("p", { class = "warning", caution }), facts(result, #failures),
    items[1] and { tag("h2", { "Failures" }), tag("ul", { class = "failed", items }) },
    left_out(#failures - MAX_FAILURES, "failures"),
    first(figures, #figures, function(figure) return figure_markup(figure, wanted.size) end),
    layouts(result), results_table(result),
  })
end

---@param all Results[]
---@param wanted Wanted
---@return string
return function(all, wanted)
  local links = first(all, #all, function(result, i) return tag("a", { href = "#e" .. i, result.name }) end)
  local title = wanted.title ~= "" and wanted.title
  local head = tag("head", {
    markup.raw '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">',
    tag("title", title and { title } or { "tilua: ", all[1].name, #all > 1 and " and more" }),
    tag("style", { markup.raw(style.page) }),
  })
  local sections = first(all, #all, function(result, i) return section(result, "e" .. i, wanted) end)
  local body = tag("body", { title and tag("header", { title }) or false, #all > 1 and tag("nav", links), sections })
  return "<!DOCTYPE html>\n" .. tag("html", { lang = "en", head, body }).html .. "\n"
end

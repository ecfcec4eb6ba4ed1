-- tilua report LOG...
local as_text = require "tilua.base.as_text"
local draft = require "tilua.files.draft"
local grid = require "tilua.base.grid"
local image = require "tilua.report.image"
local json = require "tilua.base.json"
local log = require "tilua.report.log"
local measures = require "tilua.report.measures"
local native = require "tilua.base.native"
local options = require "tilua.base.options"
local page = require "tilua.report.page"
local plots = require "tilua.report.plots"
local results = require "tilua.report.results"
local tables = require "tilua.report.tables"

local PLOT_FLAGS = { "x", "y", "series", "log_x", "log_y", "title", "size" }
local LEAST_SIDE, MOST_SIDE = 100, 10000

---@param parser table
local function define(parser)
  parser:argument("logs", "The logs. Where two hold the same result, the later wins."):argname "LOG":args "+"
  parser:option("--format", "table (the default), csv or markdown."):argname "FORMAT"
  parser:option("--html", "Write a page of plots."):argname "FILE"
  parser:option("--svg", "Write the first plot alone, as an image."):argname "FILE"
  parser:option("--experiment", "Report only this experiment."):argname "NAME"
  parser:option("--x", "What goes along x: anything that --y or --series can name."):argname "NAME"
  parser:option("--y", "What to plot: " .. table.concat(json.sorted_keys(measures.TIMED), ", ") .. ", or a metric.")
    :argname "NAME"
  parser:option("--series", "What the curves stand for: " .. table.concat(results.FIELDS, ", ") .. ", or a parameter.")
    :argname "NAME"
  parser:flag("--log-x", "Make the x axis logarithmic.")
  parser:flag("--log-y", "Make the y axis logarithmic.")
  parser:option("--title", "The heading. An empty one leaves an image bare, for a paper."):argname "TEXT"
  parser:option("--size", "The size in pixels of the image, or of each plot on the page."):argname "WxH"
end

---What --x and --series can name.
---@param all Results[]
---@return table<string, boolean>
local function dimensions(all)
  local names = {}
  for _, name in ipairs(results.FIELDS) do names[name] = true end
  for _, result in ipairs(all) do
    for _, row in ipairs(result.rows) do
      for name in pairs(row.params) do names[name] = true end
    end
  end
  return names
end

---@param args table
---@param name string
---@param allowed table<string, any>
---@param refuse fun(message: string)
local function vet_choice(args, name, allowed, refuse)
  if args[name] == nil or allowed[args[name]] then return end
  local known = json.sorted_keys(allowed)
  refuse(grid.printable(("--%s %s: did you mean %q? It can be %s"):format(name, args[name],
    options.nearest(args[name], known), table.concat(known, ", "))))
end

---@param args table
---@param refuse fun(message: string)
local function vet_flags(args, refuse)
  vet_choice(args, "format", tables.formats, refuse)
  for _, flag in ipairs(PLOT_FLAGS) do
    if args[flag] and not (args.html or args.svg) then
      refuse(("--%s and its like are for plots: add --html FILE or --svg FILE"):format((flag:gsub("_", "-"))))
    end
  end
  if args.x and args.x == args.series then refuse "--x and --series must differ" end
  for _, flag in ipairs { "html", "svg" } do
    if args[flag] and log.holds_results(args[flag]) then
      refuse(("--%s %s: that would replace a log"):format(flag, args[flag]))
    end
  end
end

---@param args table
---@param refuse fun(message: string)
---@return Results[]
local function read_results(args, refuse)
  local merging = { each_build = args.series == "build" or args.x == "build" }
  local all, by_name = results.of_logs(args.logs, refuse, merging), {}
  for _, result in ipairs(all) do by_name[result.name] = result end
  vet_choice(args, "experiment", by_name, refuse)
  if args.experiment then all = { by_name[args.experiment] } end
  if args.svg and all[2] then
    refuse("--svg draws one experiment; choose with --experiment: " .. table.concat(json.sorted_keys(by_name), ", "))
  end
  return all
end

---@param text string
---@param refuse fun(message: string)
---@return { width: number, height: number }
local function read_size(text, refuse)
  local width, height = text:match "^(%d+)[xX](%d+)$"
  width, height = tonumber(width or "") or 0, tonumber(height or "") or 0
  if math.min(width, height) < LEAST_SIDE or math.max(width, height) > MOST_SIDE then
    refuse(("--size %s: expected WxH in pixels, each from %d to %d, as in 640x400"):format(text, LEAST_SIDE, MOST_SIDE))
  end
  return { width = width, height = height }
end

---@param args table
---@param all Results[]
---@param refuse fun(message: string)
---@return Wanted
local function read_wanted(args, all, refuse)
  local names, measured = dimensions(all), measures.by_name(all)
  vet_choice(args, "series", names, refuse)
  vet_choice(args, "y", measured, refuse)
  for name in pairs(measured) do names[name] = true end
  vet_choice(args, "x", names, refuse)
  return {
    x = args.x, y = args.y, series = args.series, log_x = args.log_x, log_y = args.log_y,
    title = args.title and as_text(args.title), size = args.size and read_size(args.size, refuse),
  }
end

---@param result Results
---@param wanted Wanted
---@param refuse fun(message: string)
---@return string?
local function draw(result, wanted, refuse)
  local figure = plots.main_figure(result, wanted)
  if not figure then
    return refuse(grid.printable(("--svg: no result of %s has a %s that can be plotted%s"):format(result.name,
      wanted.y or "time", wanted.x and " against " .. wanted.x or "")))
  end
  if wanted.log_x and figure.kind == "bars" then
    refuse "--log-x: x is not a number here, so these are bars; --log-y makes their lengths logarithmic"
  end
  return image(result, figure, wanted)
end

---@param path string
---@param text string
local function save(path, text)
  native.check(native.C.tl_make_parents(path), "report")
  draft("report", path, function(write) write(text) end)
  io.stderr:write("wrote ", path, "\n")
end

---@param args table
---@param refuse fun(message: string)
local function main(args, refuse)
  vet_flags(args, refuse)
  local all = read_results(args, refuse)
  local wanted = read_wanted(args, all, refuse)
  if args.svg then save(args.svg, assert(draw(all[1], wanted, refuse))) end
  if args.html then save(args.html, page(all, wanted)) end
  if args.format or not (args.html or args.svg) then print(tables.formats[args.format or "table"](all)) end
end

---@type Command
return { summary = "Merge logs into a table, or into plots.", define = define, main = main }

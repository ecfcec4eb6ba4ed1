-- A timeline as an SVG file: for each block a lane for each role, over the whole launch and then close up.
local canvas = require "tilua.report.canvas"
local markup = require "tilua.report.markup"
local scale = require "tilua.report.scale"
local summary = require "tilua.report.timeline.summary"

local tag = markup.tag

local WIDTH, MARGIN, LINE, LEFT, COLUMNS, LANE, GAP, KEY = 840, 14, 17, 110, 700, 18, 4, 12
local CLOSE_UP_SPANS, PALETTE = 40, 12

-- Waits are left bare. Other kinds take the colours after these as they come.
local COLOURS = { multiply = 0, softmax = 1, load = 2, store = 3, chain = 4, schedule = 5, start = 7, leave = 7 }
local SPARE_COLOURS = { 6, 8, 9, 10, 11 }

---@alias Window [number, number] in microseconds
---@alias Legend { kinds: string[], class: table<string, string> }

---@param launch MarkedLaunch
---@return Legend
local function legend_of(launch)
  local legend, spare = { kinds = {}, class = {} }, 0
  for _, role in ipairs(launch.roles) do
    for _, span in ipairs(role.spans) do
      local kind = summary.kind_of(span.name)
      if kind ~= "wait" and not legend.class[kind] then
        spare = spare + (COLOURS[kind] and 0 or 1)
        legend.class[kind] = "bar c" .. (COLOURS[kind] or SPARE_COLOURS[spare] or spare % PALETTE)
        table.insert(legend.kinds, kind)
      end
    end
  end
  return legend
end

---For each kind, its share of each column of pixels.
---@param track Track
---@param window Window
---@return table<string, table<integer, number>>
local function shares_by_column(track, window)
  local shares, per_us = {}, COLUMNS / (window[2] - window[1])
  for _, span in ipairs(track.spans) do
    local from, to = (span.start - window[1]) * per_us, (span.start + span.us - window[1]) * per_us
    local kind = summary.kind_of(span.name)
    local of_kind = shares[kind] or {}
    for x = math.max(0, math.floor(from)), math.min(COLUMNS, math.ceil(to)) - 1 do
      of_kind[x] = (of_kind[x] or 0) + math.min(to, x + 1) - math.max(from, x)
    end
    shares[kind] = of_kind
  end
  return shares
end

---Spans may be narrower than a pixel, so a column stacks its kinds by their shares. Each covers the next one's foot.
---@param track Track
---@param window Window
---@param legend Legend
---@return Markup[]
local function lane(track, window, legend)
  local shares, stacked, parts = shares_by_column(track, window), {}, {}
  for _, kind in ipairs(legend.kinds) do
    local outline, level = {}, LANE
    for x = 0, shares[kind] and COLUMNS - 1 or -1 do
      stacked[x] = (stacked[x] or 0) + (shares[kind][x] or 0)
      local y = LANE - math.floor(LANE * stacked[x] + 0.5)
      if y ~= level then outline[#outline + 1], level = ("H%dV%d"):format(x, y), y end
    end
    if outline[1] then
      local path = ("M0 %d%sH%dV%dz"):format(LANE, table.concat(outline), COLUMNS, LANE)
      table.insert(parts, 1, tag("path", { class = legend.class[kind], d = path }))
    end
  end
  return { tag("rect", { class = "ground", width = COLUMNS, height = LANE }), parts }
end

---@param sheet Sheet
---@param text string
---@param class string
local function add_line(sheet, text, class)
  sheet.y = sheet.y + LINE
  table.insert(sheet.parts, canvas.label(MARGIN, sheet.y, class, canvas.fitted(text, WIDTH - 2 * MARGIN)))
end

---@param sheet Sheet
---@param legend Legend
local function add_legend(sheet, legend)
  local x = math.huge
  for _, kind in ipairs { "wait", unpack(legend.kinds) } do
    local width = KEY + 18 + canvas.width_of(kind)
    if x + width > WIDTH then x, sheet.y = MARGIN, sheet.y + LINE + 2 end
    local class = legend.class[kind] or "ground"
    local key = tag("rect", { class = class, x = x, y = sheet.y - 10, width = KEY, height = KEY })
    table.insert(sheet.parts, { key, canvas.label(x + KEY + 4, sheet.y, "title", kind) })
    x = x + width
  end
end

---@param sheet Sheet
---@param caption string
---@param tracks Track[]
---@param window Window
---@param legend Legend
local function add_panel(sheet, caption, tracks, window, legend)
  sheet.y = sheet.y + 8
  add_line(sheet, caption, "caption")
  sheet.y = sheet.y + 6
  for _, track in ipairs(tracks) do
    local role = canvas.label(-6, LANE - 5, "title end", canvas.fitted(track.role, LEFT - MARGIN))
    table.insert(sheet.parts,
      tag("g", { transform = ("translate(%d %d)"):format(LEFT, sheet.y), role, lane(track, window, legend) }))
    sheet.y = sheet.y + LANE + GAP
  end
  local axis = scale.over({ low = window[1], high = window[2] }, 0, COLUMNS)
  for i, tick in ipairs(axis.ticks) do
    local x = LEFT + COLUMNS * (tick - window[1]) / (window[2] - window[1])
    if tick >= window[1] and tick <= window[2] then
      table.insert(sheet.parts, { canvas.segment("axis", x, sheet.y - GAP, x, sheet.y + 1),
        canvas.label(x, sheet.y + 13, "middle", axis.labels[i] .. " µs") })
    end
  end
  sheet.y = sheet.y + 13
end

---A stretch from the middle of the track that has the most spans, unless all of them can be told apart already.
---@param tracks Track[]
---@return Window?
local function close_up(tracks)
  local spans = {}
  for _, track in ipairs(tracks) do spans = #track.spans > #spans and track.spans or spans end
  if #spans < 2 * CLOSE_UP_SPANS then return nil end
  local first = math.floor((#spans - CLOSE_UP_SPANS) / 2)
  return { spans[first].start, spans[first + CLOSE_UP_SPANS].start }
end

---@param shown Shown[]
---@param write Write
---@param window? Window of the close-ups
return function(shown, write, window)
  local sheet = { width = WIDTH, y = 4, parts = {} }
  for _, each in ipairs(shown) do
    local launch, legend = each.launch, legend_of(each.launch)
    add_line(sheet, summary.title(launch), "heading")
    add_line(sheet, summary.verdict(launch), "title")
    add_legend(sheet, legend)
    for _, tracks in ipairs(each.blocks) do
      local block, near = "block " .. tracks[1].block, window or close_up(tracks)
      add_panel(sheet, block, tracks, { 0, math.max(launch.us, 1e-3) }, legend)
      if near then add_panel(sheet, block .. ", close up", tracks, near, legend) end
    end
    sheet.y = sheet.y + MARGIN
  end
  write(canvas.file(sheet, { width = WIDTH, height = sheet.y }))
end

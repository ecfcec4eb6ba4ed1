-- T.timeline: what each warp role of a function's kernels did and when, as a summary and as a file.
local dispatch = require "tilua.ops.dispatch"
local draft = require "tilua.files.draft"
local errors = require "tilua.base.errors"
local options = require "tilua.base.options"
local picture = require "tilua.report.timeline.picture"
local record = require "tilua.modes.timeline"
local summary = require "tilua.report.timeline.summary"
local trace = require "tilua.report.timeline.trace"

---@alias TimelineOptions { file: string?, blocks: integer[]?, window: Window? }

---What a file holds of a launch: the tracks of some blocks.
---@alias Shown { launch: MarkedLaunch, blocks: Track[][] }

local timeline = {}

local WRITERS = { json = trace, svg = picture }

local read_options = options.reader("timeline", { "file", "blocks", "window" })

---@param given table?
---@return TimelineOptions
local function vet(given)
  local o = read_options(given)
  local file = options.typed("timeline", "file", o.file, "string")
  if file and not WRITERS[file:match "^%Z*%.(%a+)$"] then
    errors.raise("timeline: file must end in .json, for Perfetto, or in .svg, got %s", errors.describe(file))
  end
  local blocks = options.typed("timeline", "blocks", o.blocks, "table")
  for i = 1, blocks and math.max(1, #blocks) or 0 do
    options.integer("timeline", ("blocks[%d]"):format(i), blocks[i] or false, 0)
  end
  local window = options.typed("timeline", "window", o.window, "table")
  if window and not (type(window[1]) == "number" and type(window[2]) == "number" and window[1] >= 0
    and window[1] < window[2] and window[2] < math.huge) then
    errors.raise "timeline: window must be { from, to } in microseconds, with 0 <= from < to"
  end
  return o
end

---@param launch MarkedLaunch
---@param wanted integer[]? by default the block that ends last
---@return Track[][] of those blocks that the launch has
local function tracks_by_block(launch, wanted)
  local by_block, last, chosen = {}, launch.tracks[1], {}
  for _, track in ipairs(launch.tracks) do
    by_block[track.block] = by_block[track.block] or {}
    table.insert(by_block[track.block], track)
    if track.start + track.us > last.start + last.us then last = track end
  end
  for _, block in ipairs(wanted or { last.block }) do chosen[#chosen + 1] = by_block[tonumber(block)] end
  return chosen
end

---@param launches MarkedLaunch[] with their summaries
---@param o TimelineOptions
function timeline.save(launches, o)
  local shown, count = {}, 0
  for i, launch in ipairs(launches) do
    shown[i] = { launch = launch, blocks = tracks_by_block(launch, o.blocks) }
    count = count + #shown[i].blocks
  end
  if count == 0 then
    errors.raise("timeline: none of those blocks was recorded; %s has blocks 0 to %d", launches[1].kernel,
      launches[1].blocks - 1)
  end
  draft("timeline", o.file, function(write) WRITERS[o.file:match "%a+$"](shown, write, o.window) end)
end

---@param fn function
---@param o? TimelineOptions
---@return MarkedLaunch[]
function timeline.timeline(fn, o)
  dispatch.expect_function("timeline", fn)
  o = vet(o)
  local launches = summary.add_to(record(fn))
  if o.file then timeline.save(launches, o) end
  return launches
end

return timeline

-- A timeline in Chrome's trace format, which Perfetto opens. A block is a process, and a warp is one of its threads.
local json = require "tilua.base.json"
local summary = require "tilua.report.timeline.summary"

---A reader takes spans that overlap by a rounding error for nested ones, so all ends fall on whole nanoseconds.
---@param us number
---@return number
local function nanoseconds(us) return math.floor(1000 * us + 0.5) end

---@param track Track
---@param pid integer
---@param origin number when its launch starts
---@param emit fun(event: table)
local function add_track(track, pid, origin, emit)
  emit { ph = "M", name = "thread_name", pid = pid, tid = track.warp + 1, args = { name = track.role } }
  local from = nanoseconds(origin + track.start)
  for _, span in ipairs(track.spans) do
    local to = nanoseconds(origin + span.start + span.us)
    emit { ph = "X", name = span.name, cat = summary.kind_of(span.name), pid = pid, tid = track.warp + 1,
      ts = from / 1000, dur = (to - from) / 1000 }
    from = to
  end
end

---Launches are laid end to end.
---@param shown Shown[]
---@param write Write
return function(shown, write)
  local separator, origin, pid = "", 0, 0
  local function emit(event)
    write(separator .. json.encode(event))
    separator = ",\n"
  end
  write '{"displayTimeUnit":"ns","traceEvents":[\n'
  for _, each in ipairs(shown) do
    for _, tracks in ipairs(each.blocks) do
      pid = pid + 1
      local name = ("%s, block %d on SM %d"):format(each.launch.kernel, tracks[1].block, tracks[1].sm)
      emit { ph = "M", name = "process_name", pid = pid, args = { name = name } }
      for _, track in ipairs(tracks) do add_track(track, pid, origin, emit) end
    end
    origin = origin + each.launch.us
  end
  write "\n]}\n"
end

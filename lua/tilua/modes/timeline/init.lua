-- Running a function's ops on instrumented kernels, and collecting what their warps recorded.
local device = require "tilua.tensor.device"
local dispatch = require "tilua.ops.dispatch"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local finally = require "tilua.base.finally"
local journal = require "tilua.modes.memory.journal"
local native = require "tilua.base.native"
local recorder = require "tilua.modes.bench.recorder"
local stopwatch = require "tilua.modes.bench.stopwatch"
local tracks = require "tilua.modes.timeline.tracks"

local C = native.C

---@class MarkedLaunch
---@field op string
---@field kernel string
---@field blocks integer
---@field us number from the first track's start to the last one's end
---@field tracks Track[]
---@field truncated boolean whether any warp ran out of room
---@field roles? Role[]
---@field largest_wait? Share

---@type Download
local function download(host, address, bytes)
  native.check(C.tl_gpu_download(native.gpu, host, address, bytes), "timeline")
end

---@param timeline any a tl_timeline
local function free_rooms(timeline)
  for i = 0, timeline.count - 1 do C.tl_gpu_free(native.gpu, timeline.launches[i].room.tracks) end
  timeline.count = 0
end

---The first run compiles the kernels, and brings their code and operands into the caches.
---@param job Job
---@param timeline any a tl_timeline
---@param launches MarkedLaunch[] to append to
local function record(job, timeline, launches)
  local op = job.call.op
  local call = op.instrument and op.instrument(job.call) or job.call
  for _ = 1, 2 do
    free_rooms(timeline)
    dispatch.launch(call, job.choice)
  end
  for i = 0, timeline.count - 1 do
    local marked = timeline.launches[i]
    local found, us, truncated = tracks.read(marked, download)
    launches[#launches + 1] = found[1] and { op = op.name, kernel = ffi.string(marked.kernel),
      blocks = tonumber(marked.blocks), us = us, tracks = found, truncated = truncated }
  end
end

---@param jobs Job[]
---@return MarkedLaunch[]
local function record_all(jobs)
  local timeline, launches = ffi.new "tl_timeline", {}
  C.tl_gpu_timeline(native.gpu, timeline)
  finally(function()
    C.tl_gpu_timeline(native.gpu, nil)
    free_rooms(timeline)
  end, function()
    for _, job in ipairs(jobs) do
      if job.call.device == "gpu" then record(job, timeline, launches) end
    end
  end)
  return launches
end

---@param fn function
---@return MarkedLaunch[]
return function(fn)
  local gpu, absence = device.gpu()
  if not gpu then errors.raise("timeline: it watches kernels, and so needs a GPU: %s", absence) end
  local launches = journal.keep(function(log)
    return stopwatch.using("timeline", "hot", function(timer) return record_all(recorder.record(fn, log, timer)) end)
  end)
  if not launches[1] then
    errors.raise("timeline: the function ran no kernel that has marks. Products and attention have them, on the hopper "
      .. "and portable backends, and a kernel of your own gets them from kernels/timeline.cuh")
  end
  return launches
end

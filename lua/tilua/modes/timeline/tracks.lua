-- From the tracks that a kernel left on the GPU (src/abi/timeline.h) to spans on one clock.
local bit = require "bit"
local ffi = require "ffi"

---In microseconds from the launch's first start.
---@alias Span { name: string, start: number, us: number }

---What one warp did. A launch may have millions of spans, so `spans` is made when it is first read.
---@class Track
---@field block integer
---@field warp integer
---@field sm integer
---@field role string
---@field start number
---@field us number
---@field totals table<string, { us: number, count: integer }> by the spans' names
---@field spans Span[]

---@alias Download fun(host: any, address: any, bytes: integer)

---A track as it was recorded.
---@alias Recorded { index: integer, head: any, marks: any, full: boolean }

local tracks = {}

local LONGEST_NAME, HEAD_BYTES, MARK_BYTES = 63, assert(ffi.sizeof "tl_track"), ffi.sizeof "tl_mark"

---@param a any
---@param b any
---@return number difference of two 64-bit counts
local function minus(a, b) return tonumber(ffi.cast("int64_t", a - b)) --[[@as number]] end

---@param count any 64 bits of it
---@return number
local function low_half(count) return tonumber(ffi.cast("uint32_t", count)) --[[@as number]] end

---A table from the low half of a string's address to its text. It is read by bytes, since it may end its allocation.
---@param near any the address of another string of the same module
---@param download Download
---@return table<number, string>
local function names_near(near, download)
  local text = ffi.new("char[?]", LONGEST_NAME + 1)
  return setmetatable({}, { __index = function(names, low)
    local address = near + bit.tobit(low - low_half(ffi.cast("uint64_t", near)))
    for i = 0, LONGEST_NAME - 1 do
      download(text + i, address + i, 1)
      if text[i] == 0 then break end
    end
    names[low] = ffi.string(text)
    return names[low]
  end })
end

---@param room any a tl_tracks
---@param download Download
---@return Recorded[] of the warps that had a role
local function fetch(room, download)
  local all, head = {}, ffi.new "tl_track" --[[@as any]]
  for index = 0, room.count - 1 do
    local address = room.tracks + index * (room.mask + 1)
    download(head, address, HEAD_BYTES)
    if head.role ~= nil and head["end"].ns ~= 0 then
      local marks, bytes = ffi.new("tl_mark[?]", head.marks), head.marks * MARK_BYTES
      download(marks, address + HEAD_BYTES, bytes)
      all[#all + 1] = { index = index, head = ffi.new("tl_track", head), marks = marks,
        full = HEAD_BYTES + bytes > room.mask }
    end
  end
  return all
end

---Fits the exact cycles to the coarse nanoseconds: one rate for the card, and an origin for each multiprocessor.
---@param all Recorded[]
---@return number us_per_cycle
---@return number[] starts of the tracks, the least being 0
local function common_clock(all)
  local ns, cycles, sms, starts, least = 0, 0, {}, {}, math.huge
  for _, each in ipairs(all) do
    local from, to = each.head.start, each.head["end"]
    ns, cycles = ns + minus(to.ns, from.ns), cycles + minus(to.cycles, from.cycles)
  end
  local rate = ns / cycles / 1000
  for _, each in ipairs(all) do
    local head = each.head
    local sm = sms[head.sm] or { first = head.start.cycles, sum = 0, count = 0 }
    for _, moment in ipairs { head.start, head["end"] } do
      sm.sum = sm.sum + minus(moment.ns, all[1].head.start.ns) / 1000 - rate * minus(moment.cycles, sm.first)
    end
    sms[head.sm], sm.count = sm, sm.count + 2
  end
  for i, each in ipairs(all) do
    local sm = sms[each.head.sm]
    starts[i] = sm.sum / sm.count + rate * minus(each.head.start.cycles, sm.first)
    least = math.min(least, starts[i])
  end
  for i = 1, #starts do starts[i] = starts[i] - least end
  return rate, starts
end

---Calls visit(name, cycles) for each span in turn. A full track's last mark holds for a time that is not known.
---@param recorded Recorded
---@param names table<number, string>
---@param visit fun(name: string, cycles: number)
local function walk(recorded, names, visit)
  local head, marks = recorded.head, recorded.marks
  local name, cycle, left = "start", low_half(head.start.cycles), minus(head["end"].cycles, head.start.cycles)
  for i = 0, head.marks - 1 do
    local cycles = (marks[i].cycle - cycle) % 2 ^ 32
    visit(name, cycles)
    name, cycle, left = names[marks[i].name], marks[i].cycle, left - cycles
  end
  visit(recorded.full and "unrecorded" or name, left)
end

---@param recorded Recorded
---@param names table<number, string>
---@param rate number
---@param track table which lacks `totals` and `spans`
---@return Track
local function with_spans(recorded, names, rate, track)
  track.totals = {}
  walk(recorded, names, function(name, cycles)
    local total = track.totals[name] or { us = 0, count = 0 }
    track.totals[name], total.us, total.count = total, total.us + rate * cycles, total.count + 1
  end)
  return setmetatable(track, { __index = function(_, key)
    if key ~= "spans" then return nil end
    local spans, start = {}, track.start
    walk(recorded, names, function(name, cycles)
      spans[#spans + 1], start = { name = name, start = start, us = rate * cycles }, start + rate * cycles
    end)
    track.spans = spans
    return spans
  end })
end

---@param launch any a tl_marked_launch
---@param download Download
---@return Track[] by block and warp
---@return number us until the last one's end
---@return boolean truncated
function tracks.read(launch, download)
  local all, found, us = fetch(launch.room, download), {}, 0
  local truncated = launch.room.count < launch.blocks * launch.warps
  if not all[1] then return found, us, truncated end
  local names, rate, starts = names_near(all[1].head.role, download), common_clock(all)
  for i, each in ipairs(all) do
    local head = each.head
    found[i] = with_spans(each, names, rate, {
      block = math.floor(each.index / launch.warps), warp = each.index % launch.warps, sm = head.sm,
      role = names[low_half(ffi.cast("uint64_t", head.role))],
      start = starts[i], us = rate * minus(head["end"].cycles, head.start.cycles),
    })
    us, truncated = math.max(us, starts[i] + found[i].us), truncated or each.full
  end
  return found, us, truncated
end

return tracks

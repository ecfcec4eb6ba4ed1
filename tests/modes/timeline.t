-- T.timeline. Reading and reporting are tested on tracks that are laid out here, and recording on a GPU.
local T = require "tilua"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"
local contents = require "tilua.base.contents"
local device = require "tilua.tensor.device"
local dispatch = require "tilua.ops.dispatch"
local ffi = require "ffi"
local json = require "tilua.base.json"
local nvrtc = require "tests.support.nvrtc"
local products = require "tests.support.products"
local summary = require "tilua.report.timeline.summary"
local test = require "tilua.test"
local timeline = require "tilua.report.timeline"
local tracks = require "tilua.modes.timeline.tracks"

local TRACK_BYTES, CYCLES_A_NS, TICK_NS = 2048, 1.75, 32

local function near(got, want, slack) test.ok(math.abs(got - want) <= slack, ("%g, not %g"):format(got, want)) end

-- Lays out what a card would record of warps { role, sm, start, { name, us }, ... }, two to a block, and reads it.
-- The multiprocessors' cycles are far apart, and the low halves of the first one's wrap round within 2 us.
local function launch_of(warps)
  local memory, strings, used = ffi.new("char[?]", #warps * TRACK_BYTES), ffi.new "char[16384]", 0
  local function address_of(name)
    ffi.copy(strings + used, name)
    used = used + #name + 1
    return strings + (used - #name - 1)
  end
  for i, warp in ipairs(warps) do
    local head, ns = ffi.cast("tl_track*", memory + (i - 1) * TRACK_BYTES), 1000 * (warp.start or 0)
    local function now()
      return { 2ULL ^ 60 + math.floor(ns / TICK_NS) * TICK_NS,
        2 ^ 32 - 3500 + warp.sm * 4e8 + math.floor(ns * CYCLES_A_NS) }
    end
    if warp.role then
      head.role, head.sm, head.start = address_of(warp.role), warp.sm, now()
      for _, span in ipairs(warp) do
        if ffi.sizeof "tl_track" + head.marks * ffi.sizeof "tl_mark" < TRACK_BYTES then
          local name = ffi.cast("uint32_t", ffi.cast("uint64_t", address_of(span[1])))
          ffi.cast("tl_mark*", head + 1)[head.marks], head.marks = { now()[2] % 2 ^ 32, name }, head.marks + 1
        end
        ns = ns + 1000 * span[2]
      end
      head["end"] = now()
    end
  end
  local marked = ffi.new("tl_marked_launch",
    { blocks = #warps / 2, warps = 2, room = { memory, #warps, TRACK_BYTES - 1 } })
  local found, us, truncated = tracks.read(marked, ffi.copy)
  test.ok(memory and strings, "both are still held")
  return summary.add_to { { op = "op", kernel = "k", blocks = #warps / 2, us = us,
    tracks = found, truncated = truncated } }
end

local function repeated(warp, times, ...)
  for _ = 1, times do
    for _, span in ipairs { ... } do table.insert(warp, span) end
  end
  return warp
end

local function two_blocks()
  return launch_of {
    repeated({ role = "math", sm = 0 }, 50, { "wait for a stage", 0.25 }, { "multiply", 0.75 }),
    { role = "loader", sm = 0, { "load", 5 }, { "wait for room", 45 } },
    repeated({ role = "math", sm = 1, start = 10 }, 50, { "wait for a stage", 0.25 }, { "multiply", 0.75 }),
    {},
  }
end

test("tracks come onto one clock, across multiprocessors and a wrap of the cycles", function()
  local launch = two_blocks()[1]
  test.equal(#launch.tracks, 3)
  local late = launch.tracks[3]
  test.equal({ late.block, late.warp, late.sm, late.role, launch.truncated }, { 1, 0, 1, "math", false })
  near(late.start, 10, 0.04)
  near(launch.us, 60, 0.08)
  test.equal({ #late.spans, late.spans[1].name, late.spans[5].name }, { 101, "start", "multiply" })
  near(late.spans[5].start, 11.25, 0.04)
  for _, span in ipairs(launch.tracks[1].spans) do
    near(span.us, ({ start = 0, multiply = 0.75 })[span.name] or 0.25, 0.002)
  end
end)

test("the summary has each span's share, and names the largest wait of a role that multiplies", function()
  local launches = two_blocks()
  local math_role, loader = unpack(launches[1].roles)
  near(math_role.shares.multiply, 0.75, 0.001)
  near(loader.shares["wait for room"], 0.9, 0.001)
  test.equal(math_role.spans[1].count, 100)
  contains(tostring(launches), 'The largest wait is "wait for a stage": 25.0% of the time of math.')
  local plain = launch_of { { role = "a", sm = 0, { "wait", 1 }, { "add", 3 } }, { role = "b", sm = 0, { "wait", 4 } } }
  test.equal(plain[1].largest_wait.role, "b")
  contains(tostring(launch_of { { role = "a", sm = 0, { "waiter", 1 } }, {} }), "No span is a wait.")
end)

test("what a full track lacks is not put down to its last mark", function()
  local launches = launch_of { repeated({ role = "math", sm = 0 }, 500, { "wait", 0.1 }), {} }
  near(launches[1].roles[1].shares.unrecorded, 251 / 500, 0.001)
  test.ok(launches[1].truncated)
  contains(tostring(launches), "no room for all the marks")
end)

test("a trace has each span of the chosen blocks, end to end", function()
  local path = cli.folder() .. "/t.json"
  timeline.save(two_blocks(), { file = path, blocks = { 0, 1, 7 } })
  local ends, names, count = {}, {}, 0
  for _, event in ipairs(json.decode(contents(path)).traceEvents) do
    local thread = event.pid .. "/" .. (event.tid or "")
    if event.ph == "M" then
      names[thread] = event.args.name
    else
      near(event.ts, ends[thread] or event.ts, 1e-9)
      ends[thread], count = event.ts + event.dur, count + 1
    end
  end
  test.equal(count, 101 + 3 + 101)
  test.equal(names, { ["1/"] = "k, block 0 on SM 0", ["1/1"] = "math", ["1/2"] = "loader",
    ["2/"] = "k, block 1 on SM 1", ["2/1"] = "math" })
  near(ends["2/1"], 60, 0.08)
  test.raises(function() timeline.save(two_blocks(), { file = path, blocks = { 7 } }) end, "has blocks 0 to 1")
  test.ok(json.decode(contents(path)), "the earlier file is whole")
end)

test("a picture shows the block that ends last, and a span where it was", function()
  local path = cli.folder() .. "/t.svg"
  timeline.save(two_blocks(), { file = path })
  contains(contents(path), ">block 1, close up<")
  test.ok(not contents(path):find "block 0")
  timeline.save(launch_of { { role = "<b>", sm = 0, { "wait", 20 }, { "a&b", 10 }, { "wait", 10 } }, {} },
    { file = path, window = { 25, 35 } })
  for _, part in ipairs { "M0 18H350V0H525V18", "M0 18H0V0H350V", ">&lt;b&gt;<", ">a&amp;b<" } do
    contains(contents(path), part)
  end
end)

test("bad options are refused before anything runs", function()
  for _, case in ipairs {
    { { file = "t.png" }, "must end in .json" }, { { flie = "t.svg" }, 'did you mean "file"' },
    { { blocks = 3 }, "blocks must be a table" }, { { blocks = {} }, "blocks[1]" },
    { { blocks = { 0, -1 } }, "blocks[2]" },
    { { window = { 5, 5 } }, "0 <= from < to" }, { { window = { 0, 0 / 0 } }, "0 <= from < to" },
  } do
    test.raises(function() T.timeline(error, case[1]) end, case[2])
  end
  test.raises(function() T.timeline(T.zeros { 1 }) end, "expected a function")
end)

test("a function without marks is an error that says which kernels have them", function()
  test.raises(function() T.timeline(function() return T.softmax(T.zeros { 4, 4 }) end) end,
    device.gpu() and "kernels/timeline.cuh" or "needs a GPU")
end)

test("the instrumented kernels compile", function()
  nvrtc.needed()
  local x, q = T.empty { 256, 256 }, T.empty { 1, 1, 256, 64 }
  local function compile(call)
    contains(require("tilua.ops.kernel.compiler").cubin("timeline", nvrtc.source_of(call, true)), "wait for a stage")
  end
  dispatch.under(compile, T.gemm, x, x)
  dispatch.under(compile, T.attention, q, q, q)
end)

-- The producer sleeps before it hands over, or the consumer after it has taken.
local STALLING = [[
#include "kernels/timeline.cuh"
extern "C" __global__ void relay(float* x, int stalled) {
  const Timeline timeline;
  const int warp = threadIdx.x / 32;
  if (warp == 0) timeline_role("producer");
  if (warp == 1) timeline_role("consumer");
  for (int i = 0; i < 20; i++) {
    timeline_span("work");
    if (warp == stalled) __nanosleep(20000);
    timeline_span("wait for the other");
    __syncthreads();
  }
  if (threadIdx.x == 0) x[blockIdx.x] += 1;
}
]]

test("a kernel's marks are nothing unless a timeline asks for them", function()
  nvrtc.needed()
  local function ptx(defines) return T.kernel(STALLING, "relay", { arch = "sm_90a", defines = defines }):ptx() end
  test.ok(not ptx():find "clock")
  contains(ptx { TL_TIMELINE = 1 }, "%clock")
end)

test("a planted stall shows in its role, and the other role waits", function()
  test.needs_gpu()
  local kernel, x = T.kernel(STALLING, "relay"), T.zeros({ 3 }, "f32")
  for stalled, waiting in pairs { [0] = "consumer", "producer" } do
    local launch = T.timeline(function() kernel:launch({ grid = 3, block = 64 }, x, T.i32(stalled)) end)[1]
    test.equal({ #launch.tracks, launch.largest_wait.role, launch.largest_wait.count }, { 6, waiting, 60 })
    test.ok(launch.roles[stalled + 1].shares.work > 0.8)
  end
  test.equal(x:table(), { 0, 0, 0 })
end)

test("both launches of a peeled product have marks", function()
  products.needs_hopper()
  local a, b = T.randn { 1536, 128 }, T.randn { 128, 3000 }
  local config = { tile_m = 128, tile_n = 128, cluster_m = 1, cluster_n = 1, swap_ab = false, split_k = 1, peel = true }
  local launches = T.timeline(function() return T.gemm(a, b, { config = config }) end)
  test.equal(#launches, 2)
  for _, launch in ipairs(launches) do test.ok(launch.roles[1].shares.multiply > 0, tostring(launches)) end
end)

test("no block of a portable product loses a mark", function()
  test.needs_gpu()
  local a, b = T.randn { 2048, 520 }, T.randn { 520, 2048 }
  local o = { backend = "portable", config = { split_k = 1, scheduler = "none" } }
  local found = T.timeline(function() return T.gemm(a, b, o) end)[1].tracks
  test.equal(#found, 256)
  for _, track in ipairs(found) do
    local counts = {}
    for name, total in pairs(track.totals) do counts[name] = total.count end
    test.equal(counts, { start = 1, ["wait for a stage"] = 11, multiply = 11, chain = 1, ["wait for a tile"] = 1 })
  end
end)

for _, backend in ipairs(products.backends()) do
  local function watch(fn)
    test.needs_gpu()
    local launches = T.with({ backend = backend }, T.timeline, fn)
    for _, launch in ipairs(launches) do
      test.ok(launch.roles[1].shares.multiply > 0 and launch.largest_wait and not launch.truncated, tostring(launches))
    end
    return launches
  end

  if backend == "hopper" or backend == "portable" then
    test("an instrumented product gives the same bits on " .. backend, function()
      local a, b, out = T.randn { 300, 520 }, T.randn { 520, 264 }, T.zeros { 300, 264 }
      local o = { epilogue = T.chain():bias(T.randn { 264 }):silu(), backend = backend, out = out }
      test.equal(watch(function() return T.gemm(a, b, o) end)[1].op, "gemm")
      o.out = nil
      T.assert_close(out, T.gemm(a, b, o), { rtol = 0, atol = 0 })
    end)

    test("attention and its gradient have marks on " .. backend, function()
      local q, out = T.randn { 1, 2, 300, 64 }, T.zeros { 1, 2, 300, 64 }
      local y, lse = T.attention(q, q, q, { causal = true, backend = backend })
      local launches = watch(function()
        T.attention(q, q, q, { causal = true, out = out })
        T.attention_backward(q, q, q, q, y, lse, { causal = true, deterministic = false })
      end)
      test.equal({ launches[1].op, launches[#launches].op }, { "attention", "attention_backward" })
      T.assert_close(out, y)
    end)
  end
end

-- The tile scheduler, the sparse tables and the choice of configs, on the host.
local ffi = require "ffi"
local T = require "tilua"
local test = require "tilua.test"
local bands = require "tilua.gemm.bands"
local config = require "tilua.gemm.config"
local dispatch = require "tilua.dispatch"
local problem = require "tilua.gemm.problem"
local schedule = require "tilua.gemm.schedule"
local tensor = require "tilua.tensor"

local C, SMS, random = ffi.C, 132, math.random

local function empty(dims) return T.empty(dims, { device = "cpu" }) end

---The call that fn makes, which is not run.
local function call_of(fn, ...)
  local call
  dispatch.under(function(seen) call = seen end, fn, ...)
  return call
end

local function tiles_of(s)
  local count = tonumber(C.tl_gemm_list_tiles(s, nil, 0))
  local tiles, list = ffi.new("tl_tile[?]", count), {}
  C.tl_gemm_list_tiles(s, tiles, count)
  for i = 1, count do list[i] = ffi.new("tl_tile", tiles[i - 1]) end
  return list
end

---Adds up how much of K each element is given, and checks that no two parts share a slot.
local function coverage(call, c)
  local s, depth, slots = ffi.new "tl_schedule", {}, {}
  schedule.fill(s, problem.of(call), c, SMS)
  for _, t in ipairs(tiles_of(s)) do
    if t.partial >= 0 then
      test.ok(not slots[t.partial] and t.partial < C.tl_gemm_partials(s), "a slot of its own")
      slots[t.partial] = true
    end
    for row = t.row, math.min(t.row + c.tile_m, t.row_end) - 1 do
      for col = t.col, math.min(t.col + c.tile_n, t.col_end) - 1 do
        local key = table.concat({ t.outer, t.inner, row, col }, " ")
        depth[key] = (depth[key] or 0) + t.k_end - t.k_begin
      end
    end
  end
  return depth
end

-- The scheduler takes any tile size, and small ones keep the tables here small.
local function random_config()
  return { tile_m = random(4), tile_n = random(4), cluster_m = random(2), cluster_n = random(2), swizzle = random(5),
    split_k = random(3), scheduler = "static" }
end

local function offsets(groups, total)
  local list = { 0 }
  for g = 2, groups do list[g] = random(list[g - 1], total) end
  list[groups + 1] = total
  return list
end

---`draw` returns a call, and a function from a place to how much of K it must get: nil for none, false for any.
local function each_place_once(name, draw)
  test(name .. ": every element gets all of its K once", function()
    math.randomseed(1)
    for _ = 1, 60 do
      local call, wanted = draw(random(17), random(17), random(300))
      local depth, p = coverage(call, random_config()), problem.of(call)
      for i = 0, p.outer * p.inner * p.m * p.n - 1 do
        local batch, row, col = math.floor(i / (p.m * p.n)), math.floor(i / p.n) % p.m, i % p.n
        local key = table.concat({ math.floor(batch / p.inner), batch % p.inner, row, col }, " ")
        local want = wanted(batch, row, col)
        if want ~= false then test.equal(depth[key], want, key) end
        depth[key] = nil
      end
      test.equal(next(depth), nil, "nothing outside the problem")
    end
  end)
end

each_place_once("batches", function(m, n, k)
  return call_of(T.gemm, empty { 2, 2, m, k }, empty { k, n }, { batch_order = { 2, 0, 3, 1 } }),
    function() return k end
end)

each_place_once("groups of rows", function(m, n, k)
  local bounds = offsets(4, m)
  return call_of(T.gemm, empty { m, k }, empty { 4, k, n }, { m_offsets = bounds, batch_order = { 3, 1, 0, 2 } }),
    function(group, row) return row >= bounds[group + 1] and row < bounds[group + 2] and k or nil end
end)

each_place_once("groups along K", function(m, n, k)
  local bounds = offsets(3, k)
  return call_of(T.gemm, empty { m, k }, empty { k, n }, { k_offsets = bounds }),
    function(group) return bounds[group + 2] - bounds[group + 1] end
end)

each_place_once("a triangle", function(m, _, k)
  return call_of(T.gemm_symmetric, empty { 2, m, k }), function(_, row, col) return col <= row and k end
end)

test("a triangle takes about half the tiles", function()
  local s = ffi.new "tl_schedule"
  schedule.fill(s, problem.of(call_of(T.gemm_symmetric, empty { 8192, 8 })),
    { tile_m = 128, tile_n = 256, cluster_m = 2, cluster_n = 1, swizzle = 8, split_k = 1, scheduler = "static" }, SMS)
  test.equal(#tiles_of(s), 32 * 33)
end)

test("offsets that were never validated still keep tiles inside the problem", function()
  local s, wild = ffi.new "tl_schedule", ffi.new("int32_t[4]", 7, -5, 2 ^ 31 - 1, 3)
  schedule.fill(s, problem.of(call_of(T.gemm, empty { 20, 8 }, empty { 3, 8, 8 }, { m_offsets = { 0, 1, 2, 20 } })),
    { tile_m = 4, tile_n = 4, cluster_m = 1, cluster_n = 1, swizzle = 1, split_k = 1, scheduler = "static" }, SMS)
  s.offsets, s.order = wild, wild
  for _, t in ipairs(tiles_of(s)) do test.ok(t.row >= 0 and t.row_end <= 20 and t.inner >= 0 and t.inner < 3) end
end)

---Walks a sparse schedule through the tables, as a kernel does, and counts the visits to each stored block.
local function visits(p, c)
  local s, L, seen = ffi.new "tl_schedule", p.layout, {}
  local tables, height = bands.tables(L, p.reordered, "cpu"), 128 / L.block
  local columns = ffi.cast("int32_t*", tensor.pointer(tables.columns))
  local blocks = ffi.cast("int32_t*", tensor.pointer(tables.blocks))
  schedule.fill(s, p, c, SMS)
  for _, t in ipairs(tiles_of(s)) do
    local from, to = t.k_begin, t.k_end
    if p.shape == "sampled" then from, to = t.col, math.min(t.col + c.tile_n, t.col_end) end
    for position = from, to - 1, 16 do
      local at = math.floor(position / L.block)
      for r = 0, height - 1 do
        local place = table.concat({ t.inner, t.row / L.block + r, columns[at], blocks[at * height + r] }, " ")
        if blocks[at * height + r] >= 0 then seen[place] = (seen[place] or 0) + 16 / L.block end
      end
    end
  end
  return seen
end

test("sparse schedules reach every stored block once, where it is stored", function()
  for seed = 1, 24 do
    math.randomseed(seed)
    local block, c = 2 ^ (4 + seed % 4), random_config()
    local L = T.layout.random { rows = block * random(12), cols = block * random(90), block = block, heads = 2,
      density = random() ^ 2, seed = seed }
    local s, rows, cols = T.sparse(empty { 1, L.nnz, block, block }, L), L.block_rows * block, L.block_cols * block
    local stored, turned = {}, {}
    L:each(function(h, r, column, number)
      stored[table.concat({ h, r, column, number }, " ")], turned[table.concat({ h, column, r, number }, " ")] = 1, 1
    end)
    c.tile_m, c.tile_n, c.cluster_m, c.split_k = 128, 64 * random(4), 1, 1
    test.equal(visits(problem.of(call_of(T.gemm, empty { rows, 8 }, empty { 8, cols }, { layout = L })), c), stored)
    c.cluster_n = 1
    test.equal(visits(problem.of(call_of(T.gemm, s, empty { cols, 8 })), c), stored)
    test.equal(visits(problem.of(call_of(T.gemm, s:t(), empty { rows, 8 })), c), turned)
  end
end)

local function ranked(call, wanted) return config.ranked(config.traits(call, SMS), "hopper", wanted or {}) end

test("the heuristic splits deep products, and gives large ones large tiles", function()
  local deep = ranked(call_of(T.gemm, empty { 192, 50000 }, empty { 50000, 320 }))[1]
  local large = ranked(call_of(T.gemm, empty { 6000, 1024 }, empty { 1024, 5000 }))[1]
  test.ok(deep.split_k > 4)
  test.ok(large.split_k == 1 and large.tile_m * large.tile_n >= 128 * 192)
end)

test("the heuristic overlaps the stores of a sparse result of small blocks", function()
  local L = T.layout.random { rows = 4096, cols = 4096, block = 32, density = 0.15, seed = 1 }
  test.ok(ranked(call_of(T.gemm, empty { 4096, 1024 }, empty { 1024, 4096 }, { layout = L }))[1].pingpong)
end)

test("a sparse A is cut only if a band is long enough to pay for the merge", function()
  local function merges(blocks)
    local L = T.layout.random { rows = 128, cols = 128 * blocks, block = 128, density = 1 }
    local call = call_of(T.gemm, T.sparse(empty { 1, blocks, 128, 128 }, L), empty { 128 * blocks, 64 })
    return schedule.fill(ffi.new "tl_schedule", problem.of(call), ranked(call)[1], SMS) ~= nil
  end
  test.equal({ merges(12), merges(14) }, { false, true })
end)

test("an expanded sparse product never shares its config with one that is not", function()
  local call = call_of(T.gemm, T.sparse(empty { 1, 16, 16, 16 }, T.layout.dense { seq = 64 }), empty { 64, 64 })
  local expanded = require "tilua.shallow_copy"(call)
  expanded.expands = true
  test.ok(config.key(call) ~= config.key(expanded))
end)

test("a partial config is completed, and an illegal one gets the rule that it breaks", function()
  local a, b = empty { 512, 64 }, empty { 64, 512 }
  local wanted = require("tilua.gemm.rules").vet { tile_n = 64LL, pingpong = true }
  local completed = ranked(call_of(T.gemm, a, b), wanted)[1]
  test.equal({ completed.tile_m, completed.tile_n, completed.pingpong }, { 64, 64, true })
  for rule, case in pairs {
    ["tiles are 128x256"] = { {}, { tile_m = 96 } },
    ["gather copies 128 rows"] = { { gather = { 0 } }, { cluster_n = 2 } },
    ["a gate pairs columns"] = { { epilogue = T.chain():glu() }, { swap_ab = true } },
    ["split_k must be 1"] = { { layout = T.layout.dense { seq = 512 } }, { tile_m = 128, split_k = 2 } },
  } do
    local legal, broken = ranked(call_of(T.gemm, a, b, case[1]), case[2])
    test.ok(#legal == 0 and broken:find(rule, 1, true), broken)
  end
end)

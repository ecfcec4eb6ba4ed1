-- Seeded random calls of topk, route, take, index_copy, index_add and rope, of any size, stride and dtype.
local T = require "tilua"
local test = require "tilua.test"
local arrays = require "tests.support.arrays"
local draw = require "tests.support.draw"
local oracle = require "tests.support.routing_oracle"
local positions = require "tilua.ops.positions"
local trials = require "tests.support.trials"

local pick, chance, random = draw.pick, draw.chance, math.random

local FLOATS = { "bf16", "bf16", "f16", "f32", "f32", "f64" }
local OCTAVES = trials.on_cpu and 12 or test.small and 14 or 18

local function size(octaves) return chance(0.3) and 2 ^ random(0, octaves) or math.floor(2 ^ (random() * octaves)) end

local function joined(front, back)
  local dims = { unpack(front) }
  for _, each in ipairs(back) do dims[#dims + 1] = each end
  return dims
end

local function values(dims, dtype) return chance(0.6) and T.randn(dims, dtype) or draw.strided(dims, dtype) end

-- A tensor that the host sees, or one that it does not, or with one axis perhaps a list.
local function draw_positions(dims, bound)
  local t = T.randint(dims, 0, bound, pick { "i32", "i32", "i64" })
  if #dims == 1 and chance(0.2) then return t:table() end
  if #dims > 1 and chance(0.3) then t = t:t():contiguous():t() end
  return chance(0.5) and positions.made_on_device(t) or t
end

-- The shape of a row, and how many octaves it leaves for their number.
local function draw_row()
  local row = pick { {}, { size(OCTAVES - 2) }, { size(OCTAVES - 2) }, { random(3), size(OCTAVES - 5) } }
  return row, OCTAVES - math.floor(math.log(arrays.count(row), 2))
end

test("topk", function()
  trials.each(function(label)
    local width = size(OCTAVES)
    local dims = joined(pick { {}, { size(OCTAVES - math.floor(math.log(width, 2))) }, { 2, 3 } }, { width })
    local x, k = values(dims, pick(FLOATS)), math.min(size(8), width)
    if chance(0.4) then x:copy(T.randint(dims, -2, 3):to(x.dtype) / T.randint(dims, -3, 4):to(x.dtype)) end
    trials.hold(label, function() return T.topk(x, k) end, function() return oracle.topk(x, k) end, arrays.count(dims))
  end)
end)

test("route", function()
  trials.each(function(label)
    local dims, count = { size(OCTAVES - 4), random(8) }, size(chance(0.8) and 9 or 17)
    local experts = draw_positions(dims, chance(0.8) and count or random(count))
    trials.hold(label, function() return T.route(experts, count) end,
      function() return oracle.route(experts, count) end, arrays.count(dims))
  end)
end)

test("take", function()
  trials.each(function(label)
    local row, octaves = draw_row()
    local x, o = values(joined({ size(octaves) }, row), pick(FLOATS)), {}
    local listed = pick { {}, { size(octaves) }, { size(octaves) }, { size(octaves - 2), 3 } }
    local places = chance(0.5) and joined(listed, { random(9) }) or listed
    local given, dims = draw_positions(places, x.shape[1]), joined(listed, row)
    o.weights = places ~= listed and values(places, pick(FLOATS)) or nil
    if not o.weights and chance(0.2) then x = T.randint(x.shape, -99, 99, pick { "i32", "i64" }) end
    o.out = chance(0.3) and x.dtype:find "f" and values(dims, x.dtype) or nil
    o.dtype = not o.out and chance(0.1) and pick(FLOATS) or nil
    trials.hold(label, function() return T.take(x, given, o) end, function() return oracle.take(x, given, o) end,
      arrays.count(dims) + arrays.count(x.shape), o)
  end)
end)

for op, kept in pairs { index_copy = 0, index_add = 1 } do
  test(op, function()
    trials.each(function(label)
      local row, octaves = draw_row()
      local count, dtype = size(math.min(octaves, 13)), pick(FLOATS)
      local out = values(joined({ size(octaves) }, row), dtype)
      local src = values(joined({ count }, row), chance(0.8) and dtype or pick(FLOATS))
      local given = draw_positions({ count }, out.shape[1])
      trials.hold(label, function() return T[op](out, given, src) end,
        function() return oracle.scatter(out, given, src, kept) end, arrays.count(out.shape) + arrays.count(src.shape),
        { out = out })
    end)
  end)
end

test("rope", function()
  trials.each(function(label)
    local grain = chance(0.7) and 8 or 1
    local pairs, dtype = grain * random(0, 8), pick(FLOATS)
    local rows = joined(pick { {}, { random(9) }, { 2, random(9) } }, { size(OCTAVES - 10) })
    local dims = joined(rows, { 2 * pairs + grain * pick { 0, 0, 1, 2, 3 } })
    local x, o = values(dims, dtype), { interleaved = chance(0.4), inverse = chance(0.3) }
    if #dims == 4 and chance(0.5) then x = x:permute(0, 2, 1, 3):contiguous():permute(0, 2, 1, 3) end
    local table_dims, table_dtype = { rows[#rows] + random(0, 3), pairs }, pick { dtype, "f32", pick(FLOATS) }
    local cos, sin = values(table_dims, table_dtype), values(table_dims, chance(0.9) and table_dtype or "f32")
    o.positions = chance(0.6) and draw_positions(draw.thinned(rows), table_dims[1]) or nil
    o.out = chance(0.5) and pick { x, x, values(dims, pick { dtype, "f32" }) } or nil
    trials.hold(label, function() return T.rope(x, cos, sin, o) end, function() return oracle.rope(x, cos, sin, o) end,
      arrays.count(dims), o)
  end)
end)

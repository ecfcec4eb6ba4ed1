-- The scoreboard's rows about FP8. Shapes are M x N x K, and weights are stored (N, K). Nothing here is tuned.
local T = require "tilua"

local RUNS, SQUARES = { 1, 128 }, { 128, 128 }
local SIZES = { { 8192, 8192, 8192 }, { 4096, 7168, 7168 }, { 128, 7168, 7168 } }

local rows = {}

---@param size integer[] with the groups last, if there are any
---@param way table what the scales of each operand cover, and the precision
---@return fun(o?: table): Tensor
local function product(size, way)
  local m, n, k, groups = unpack(size)
  local a, a_scale = T.quantize(T.randn { m, k }, { per = way[1] })
  local w, w_scale = T.quantize(T.randn(groups and { groups, n, k } or { n, k }, { scale = k ^ -0.5 }),
    { per = way[2] })
  return function(o)
    o = o or {}
    o.a_scale, o.b_scale, o.precision = a_scale, w_scale:t(), way.precision
    return T.gemm(a, w:t(), o)
  end
end

for _, way in ipairs {
  { RUNS, SQUARES, name = "scales for blocks", bars = { 775, 305, 30 } },
  { "tensor", "tensor", name = "a scale a tensor", bars = { 775, 305, 30 } },
  { "row", "row", name = "a scale a row", bars = { 775, 305, 30 } },
  { "tensor", "tensor", name = "fast", precision = "fast", bars = { 745, 290, 30 } },
} do
  for i, size in ipairs(SIZES) do
    rows[#rows + 1] = { name = ("FP8, %s, %s"):format(way.name, table.concat(size, "x")), us = way.bars[i],
      untuned_only = true, case = function(quick) return { ours = product(quick and { 8, 16, 256 } or size, way) } end }
  end
end

rows[#rows + 1] = { name = "FP8, 8 groups of 4096x4096x7168", us = 1380, untuned_only = true, case = function(quick)
  local each, offsets = quick and 2 or 4096, {}
  for group = 0, 8 do offsets[group + 1] = group * each end
  local grouped = product({ 8 * each, quick and 16 or 4096, quick and 128 or 7168, 8 }, { RUNS, SQUARES })
  return { ours = function() return grouped { m_offsets = offsets } end }
end }

-- It reads two bytes and writes one, where the copy writes two.
for _, per in ipairs { "row", RUNS, SQUARES } do
  local name = per == "row" and per or per[1] .. "x128"
  rows[#rows + 1] = { name = "quantize by " .. name .. " against a copy", ratio = 0.9 * 4 / 3, untuned_only = true,
    case = function(quick)
      local x = T.randn(quick and { 8, 256 } or { 16384, 7168 })
      return { ours = function() return T.quantize(x, { per = per }) end, peer = function() return x:clone() end }
    end }
end

rows[#rows + 1] = { name = "FP8, swiglu and quantize against swiglu, 4096x14336x4096", ratio = 1 / 1.05,
  untuned_only = true, case = function(quick)
    local up, gate = product(quick and { 8, 256, 128 } or { 4096, 14336, 4096 }, { RUNS, SQUARES }), T.chain():swiglu()
    return { ours = function() return up { epilogue = gate:quantize { per = RUNS } } end,
      peer = function() return up { epilogue = gate } end }
  end }

return rows

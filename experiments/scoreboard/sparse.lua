-- The scoreboard's sparse products: 8192 x 8192 x 8192 with random blocks, and one attention layer.
local T = require "tilua"

local rows = {}

---The sparse product, and the dense one of the same sizes.
---@param mode string
---@param block integer
---@param density number
---@param quick boolean
---@return function sparse
---@return function dense
local function products(mode, block, density, quick)
  local size = quick and 128 or 8192
  local L = T.layout.random { rows = size, cols = size, block = block, density = quick and 1 or density, seed = 1 }
  local x, y = T.randn { size, size }, T.randn { size, size }
  local s = T.sparse(T.randn { 1, L.nnz, block, block }, L)
  local modes = {
    DSD = function() return T.gemm(s, y) end,
    DDS = function() return T.gemm(x, s) end,
    SDD = function() return T.gemm(x, y:t(), { layout = L }) end,
  }
  return modes[mode], function() return T.gemm(x, y:t()) end
end

local BLOCKS = { 16, 32, 64, 128 }
local BARS = { DSD = { 1390, 800, 380, 250 }, DDS = { 1390, 800, 380, 250 }, SDD = { 1600, 1400, 700, 330 } }

for _, mode in ipairs { "DSD", "DDS", "SDD" } do
  for i, block in ipairs(BLOCKS) do
    rows[#rows + 1] = { name = ("%s, 10%% of blocks of %d"):format(mode, block), us = BARS[mode][i],
      case = function(quick) return { ours = (products(mode, block, 0.1, quick)) } end }
  end
  -- A product takes longest when every block is there, or where its small blocks are about to be expanded.
  for _, worst in ipairs { { 16, 0.13 }, { 16, 1 }, { 32, 0.25 }, { 128, 1 } } do
    local block, density = unpack(worst)
    rows[#rows + 1] = { name = ("%s against dense, %d%% of blocks of %d"):format(mode, 100 * density, block),
      ratio = 1 / 1.25,
      case = function(quick)
        local ours, peer = products(mode, block, density, quick)
        return { ours = ours, peer = peer }
      end }
  end
end

rows[#rows + 1] = { name = "SDD, softmax, DSD: longformer", us = 480, case = function(quick)
  local seq, heads, width = quick and 640 or 8192, quick and 1 or 16, quick and 8 or 128
  local L = T.layout.longformer { seq = seq, block = 128, window_blocks = 5, heads = heads }
  local q, k, v = T.randn { 1, heads, seq, width }, T.randn { 1, heads, seq, width }, T.randn { 1, heads, seq, width }
  return { ours = function()
    return T.gemm(T.softmax(T.gemm(q, k:t(), { layout = L }), { scale = width ^ -0.5 }), v)
  end }
end }

return rows

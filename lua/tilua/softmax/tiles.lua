-- The geometry of the "tiled" algorithm, in which a block takes many narrow rows as one run of memory.
local native = require "tilua.native"

local tiles = {}

local WARP, TILE_KIB = 32, 16
local SPACED_UP_TO = 8 -- threads a row; with more, a warp has too few rows for their banks to matter

---The largest power of two that divides the width, up to a whole round of the banks.
---@param w SoftmaxWork
---@return integer
local function evenness(w)
  local power = 1
  while power < 8 * w.length and w.columns % (2 * power) == 0 do power = 2 * power end
  return power
end

---The elements of a row that one thread can keep in registers.
---@param w SoftmaxWork
---@return integer
local function most_a_thread(w) return native.C.TL_SOFTMAX_TILED_REGISTERS / (w.backward and 2 or 1) end

---The shared memory that one row takes, with its twin of y.
---@param w SoftmaxWork
---@return integer
function tiles.row_bytes(w) return math.max(w.columns, 1) * w.held_bytes / w.length end

---How far apart the rows that a warp takes together should be, for each to start in another bank.
---@param w SoftmaxWork
---@param threads_per_row integer
---@return integer
function tiles.spacing(w, threads_per_row)
  return threads_per_row <= SPACED_UP_TO and math.max(threads_per_row / evenness(w), 1) or 1
end

---A tile's rows are a multiple of this: it must end on a whole vector, and on a whole pattern of spaced rows.
---@param w SoftmaxWork
---@param c SoftmaxConfig
---@return integer
local function row_grain(w, c)
  return math.max(w.length / evenness(w), WARP / c.threads_per_row * tiles.spacing(w, c.threads_per_row))
end

---As many as fit, in whole rounds of the block's threads if one fits.
---@param w SoftmaxWork
---@param c SoftmaxConfig
---@return integer
function tiles.rows(w, c)
  local fitting, round = c.shared_kib * 1024 / tiles.row_bytes(w), c.block_threads / c.threads_per_row
  local grain = math.max(row_grain(w, c), round <= fitting and round or 1)
  return math.floor(fitting / grain) * grain
end

---Whether tiles beat taking the rows one by one: they do unless each row is two or more whole lines of the cache.
---@param w SoftmaxWork
---@return boolean
function tiles.preferred(w)
  local bytes = w.columns * 16 / w.length
  return w.tileable and w.columns <= WARP * most_a_thread(w) and (bytes < 256 or bytes % 128 ~= 0)
end

---Fills in the fields that c lacks.
---@param w SoftmaxWork
---@param c table
---@return SoftmaxConfig
function tiles.complete(w, c)
  local threads = math.max(evenness(w) / w.length, 1)
  while threads < WARP and threads * most_a_thread(w) < w.columns do threads = 2 * threads end
  c.algorithm, c.cluster, c.split = "tiled", c.cluster or 1, c.split or 1
  c.threads_per_row, c.block_threads = c.threads_per_row or threads, c.block_threads or 128
  c.shared_kib = c.shared_kib or math.max(TILE_KIB, math.ceil(row_grain(w, c) * tiles.row_bytes(w) / 1024))
  return c
end

---The rule that a whole config breaks, if any.
---@param w SoftmaxWork
---@param c SoftmaxConfig
---@return string?
function tiles.broken_rule(w, c)
  if not w.tileable then
    return '"tiled" needs dense, contiguous, 16-byte aligned operands of one dtype, a scale over 0, and no bias or mask'
  elseif c.cluster * c.split > 1 or c.threads_per_row > WARP then
    return ('a "tiled" row stays in one warp: cluster and split must be 1, and threads_per_row at most %d'):format(WARP)
  elseif w.columns > c.threads_per_row * most_a_thread(w) then
    return ('a "tiled" thread takes at most %d elements, too few for %d threads on a row of %d'):format(
      most_a_thread(w), c.threads_per_row, w.columns)
  elseif tiles.rows(w, c) == 0 or c.shared_kib > w.most_shared_kib then
    return ("shared_kib is %d; here it can be %d to %d"):format(c.shared_kib,
      math.ceil(row_grain(w, c) * tiles.row_bytes(w) / 1024), w.most_shared_kib)
  end
end

return tiles

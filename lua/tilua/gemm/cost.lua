-- A model of a product's time, in cycles, by which the heuristic ranks configs. Its constants were fitted on an H100.
local schedule = require "tilua.gemm.schedule"

---What the choice of a config depends on. A sparse B counts as the transposed product.
---@class Traits
---@field shape Shape
---@field batches integer or groups
---@field m integer
---@field n integer
---@field k integer
---@field sms integer
---@field gather? boolean
---@field gated? boolean
---@field chain_cycles number that one warp spends on 32 values
---@field block? integer of the layout
---@field bands? Bands
---@field stored_bytes? number of one batch of the sparse tensor

local MACS_PER_CYCLE = 2048 -- of one multiprocessor's tensor cores
local SM_BYTES, L2_BYTES, MEMORY_BYTES = 56, 4400, 1650 -- a cycle: into one multiprocessor, out of L2, out of memory
local TILE_CYCLES, MERGE_CYCLES = 500, 5000

---What a warpgroup's tile loses to reading shared memory.
local EFFICIENCY = { [64] = 0.6, [128] = 0.88, [192] = 1, [256] = 1 }

local cost = {}

local ceil, max, min = math.ceil, math.max, math.min

---@param t Traits
---@param width integer
---@return integer
local function sampled_pieces(t, width)
  local pieces = 0
  for _, band in ipairs(t.bands) do pieces = pieces + ceil(band.width / width) end
  return pieces
end

---@param size integer
---@param height integer
---@param width integer
---@return number
local function triangle_cells(size, height, width)
  local rows, cells = ceil(size / height), 0
  if rows > 1024 then return rows * size / width / 2 end
  for row = 1, rows do cells = cells + ceil(min(row * height, size) / width) end
  return cells
end

---How many clusters of tiles there are, before any split, and how many steps of K each takes on average.
---@param t Traits
---@param c Config
---@return number cells
---@return number steps
function cost.work(t, c)
  local height, width, steps = c.tile_m * c.cluster_m, c.tile_n * c.cluster_n, ceil(t.k / 64)
  local rows, cols = ceil((c.swap_ab and t.n or t.m) / height), ceil((c.swap_ab and t.m or t.n) / width)
  if t.shape == "m_groups" then return (t.m / height + min(t.batches, t.m) / 2) * cols, steps end
  if t.shape == "k_groups" then return t.batches * rows * cols, steps / t.batches + 0.5 end
  if t.shape == "triangle" then return t.batches * triangle_cells(t.m, height, width), steps end
  if t.shape == "sampled" then return t.batches * sampled_pieces(t, width), steps end
  if t.bands then return t.batches * #t.bands * cols, t.bands.steps / max(#t.bands, 1) end
  return t.batches * rows * cols, steps
end

---@param t Traits
---@param c Config
---@return number
function cost.partial_bytes(t, c)
  return c.split_k > 1 and cost.work(t, c) * c.cluster_m * c.cluster_n * c.split_k * c.tile_m * c.tile_n * 4 or 0
end

---How many clusters run at once. Clusters of four leave some multiprocessors over.
---@param t Traits
---@param c Config
---@return integer
function cost.slots(t, c)
  local blocks = c.cluster_m * c.cluster_n
  return max(math.floor(t.sms * (blocks == 4 and 0.91 or 1) / blocks), 1)
end

---Whether tiles differ in length, so that they are better drawn than dealt.
---@param t Traits
---@return boolean
function cost.uneven(t) return t.shape == "k_groups" or t.shape == "m_groups" or t.shape == "sparse_a" end

---@param t Traits
---@param c Config
---@param blocks number that run at once
---@return number
local function step_cycles(t, c, blocks)
  local rows, cols = min(c.tile_m, c.swap_ab and t.n or t.m), min(c.tile_n, c.swap_ab and t.m or t.n)
  local tensor_cores = c.tile_m * c.tile_n * 64 / MACS_PER_CYCLE / EFFICIENCY[c.tile_n]
  local from_l2 = (rows / c.cluster_n + cols / c.cluster_m) * 128
  return max(tensor_cores, (rows + cols) * 128 / SM_BYTES, from_l2 * blocks / L2_BYTES) + from_l2 / 2000
end

---@param t Traits
---@param c Config
---@return number
function cost.cycles(t, c)
  local cells, steps = cost.work(t, c)
  local slots, jobs = cost.slots(t, c), cells * c.split_k
  local waves = cost.uneven(t) and max(jobs / slots + 0.3, 1) or ceil(jobs / slots)
  local main = ceil(steps / c.split_k) * step_cycles(t, c, min(jobs, slots) * c.cluster_m * c.cluster_n)
  if t.shape == "sparse_a" then
    local most = schedule.most_steps(cells * steps * c.cluster_n, t.sms)
    main = min(steps, most) * main / max(ceil(steps), 1)
    waves = waves * max(steps / most, 1)
  end
  local epilogue = TILE_CYCLES + c.tile_m * c.tile_n / 128 * t.chain_cycles * (c.pingpong and 1 or 0.6)
  local busy = c.pingpong and waves * max(main, (main + epilogue) / 2) + epilogue or waves * (main + epilogue)
  local reading = t.block and 0 or (t.m + t.n) * t.k * 2 * (t.shape == "dense" and t.batches or 1) / MEMORY_BYTES
  local merging = c.split_k > 1 and MERGE_CYCLES + 2 * cost.partial_bytes(t, c) / L2_BYTES or 0
  return max(busy, reading) + min(busy, reading) / 16 + merging + (c.swap_ab and epilogue * waves / 4 or 0)
end

return cost

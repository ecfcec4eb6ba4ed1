-- A model of a product's time, by which the heuristic ranks configs. Its constants were fitted to timings of some 1700
-- configs of 95 products on an H100, so they are effective values, not the hardware's.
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
local SM_BYTES, L2_BYTES, MEMORY_BYTES = 72, 7700, 1800 -- a cycle: into one multiprocessor, out of L2, out of memory
local L2_TOLL = 0.005 -- cycles a byte, even below that limit: moving data takes power from the tensor cores
local SCATTER = 4 -- how much more a sparse product's loads cost, since neighbouring blocks do not ask for the same
local REREAD = 0.02 -- of all loads, the share that costs as much as one from memory
local LEAST_STEP, CLUSTER_CYCLES = 300, 1300
local MERGE_CYCLES, PARTIAL_BYTES = 5000, 600
local SWAP_COST = 1.05

---Factors on Traits.chain_cycles, when two warpgroups run the chain, when one does, and beside the other's wgmmas.
local CHAIN_SHARED, CHAIN_ALONE, CHAIN_OVERLAPPED = 0.66, 1.1, 1.85

---How long a cooperative tile's tensor cores idle while it finds the blocks of a sparse result, for each block size.
local LOOKUP_CYCLES = { [16] = 23000, [32] = 13000, [64] = 9000, [128] = 6000 }

---What is left of the tensor cores' speed when a warpgroup of this tile must read shared memory so often.
local EFFICIENCY = { [64] = { [64] = 0.55, [128] = 0.61, [256] = 1 }, [128] = { [128] = 0.96, [192] = 1 } }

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

---Whether tiles differ in length or in width.
---@param t Traits
---@return boolean
function cost.uneven(t) return t.shape ~= "dense" and t.shape ~= "triangle" end

---@param t Traits
---@param c Config
---@param blocks number that run at once
---@return number
local function step_cycles(t, c, blocks)
  local rows, cols = min(c.tile_m, c.swap_ab and t.n or t.m), min(c.tile_n, c.swap_ab and t.m or t.n)
  local efficiency = EFFICIENCY[c.pingpong and c.tile_m or c.tile_m / 2][c.tile_n]
  local from_l2 = (rows / c.cluster_n + cols / c.cluster_m) * 128 * blocks * (t.bands and SCATTER or 1)
  local tensor_cores = c.tile_m * c.tile_n * 64 / MACS_PER_CYCLE / efficiency
  return max(tensor_cores, LEAST_STEP, (rows + cols) * 128 / SM_BYTES, from_l2 / L2_BYTES) + from_l2 / t.sms * L2_TOLL
end

---The time that the multiprocessors need, if memory keeps up.
---@param t Traits
---@param c Config
---@return number
local function busy_cycles(t, c)
  local cells, steps = cost.work(t, c)
  local slots, jobs = cost.slots(t, c), cells * c.split_k
  local ragged = cost.uneven(t) and t.shape ~= "sampled" -- a narrow tile of a sparse result takes as long as any
  local waves = ragged and max(jobs / slots + 0.3, 1) or ceil(jobs / slots)
  local main = ceil(steps / c.split_k) * step_cycles(t, c, min(jobs, slots) * c.cluster_m * c.cluster_n)
  local chain = c.tile_m * c.tile_n / 128 * (c.split_k > 1 and 10 or t.chain_cycles)
  local lookups = t.shape == "sampled" and LOOKUP_CYCLES[t.block] or 0
  if not c.pingpong then return waves * (main + chain * CHAIN_SHARED + lookups) end
  return waves * max(main, (main + chain * CHAIN_OVERLAPPED) / 2) + chain * CHAIN_ALONE
end

---The time that memory needs. What several clusters read is partly read again, from the far half of L2 if no further.
---@param t Traits
---@param c Config
---@return number
local function memory_cycles(t, c)
  local cells, steps = cost.work(t, c)
  local once = ((t.m + t.n) * t.k + t.m * t.n) * (t.shape == "dense" and t.batches or 1)
  local height = min(c.tile_m * c.cluster_m, c.swap_ab and t.n or t.m)
  local width = min(c.tile_n * c.cluster_n, c.swap_ab and t.m or t.n)
  return 2 * (once + REREAD * cells * steps * 64 * (height + width)) / MEMORY_BYTES
end

---@param t Traits
---@param c Config
---@return number
function cost.cycles(t, c)
  local busy, memory = busy_cycles(t, c) * (c.swap_ab and SWAP_COST or 1), t.bands and 0 or memory_cycles(t, c)
  local merging = c.split_k > 1 and MERGE_CYCLES + cost.partial_bytes(t, c) / PARTIAL_BYTES or 0
  local both = (busy ^ 2.35 + memory ^ 2.35) ^ (1 / 2.35) -- a maximum, softened: the two never overlap perfectly
  return both + merging + (c.cluster_m * c.cluster_n > 1 and CLUSTER_CYCLES or 0)
end

return cost

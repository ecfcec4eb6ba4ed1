-- Softmax configs: what may be asked for, the heuristic that fills in the rest, and the list that the tuner tries.
local errors = require "tilua.errors"
local options = require "tilua.options"
local tiles = require "tilua.softmax.tiles"

---@class SoftmaxConfig
---@field algorithm "online"|"two_pass"|"tiled"
---@field threads_per_row integer in one block; if sparse, the least, since longer rows get more
---@field block_threads integer
---@field cluster integer blocks that share a row and meet in distributed shared memory
---@field split integer blocks that share a row and meet between two launches
---@field shared_kib integer the most that a block holds at once; what does not fit is read again

local config = {}

local MOST_THREADS, MOST_SCORED_THREADS, MOST_CLUSTER, MOST_SPLIT = 1024, 512, 16, 2 ^ 24
local MOST_SHARE = 8192 -- vectors a thread; bounds the rounding of its running sum

---@param n number
---@return integer
local function power_above(n)
  local power = 1
  while power < n do power = 2 * power end
  return power
end

---@param op string
---@param wanted table
---@param name string
---@param least integer
---@param most integer
---@return integer?
local function read_power(op, wanted, name, least, most)
  local n = options.integer(op, "config." .. name, wanted[name], least, most)
  if n and n ~= power_above(n) then errors.raise("%s: config.%s is %d; it must be a power of two", op, name, n) end
  return n
end

local FIELDS = { "algorithm", "threads_per_row", "block_threads", "cluster", "split", "shared_kib" }

---Makes the function that vets each field of one op's config.
---@param op string
---@return fun(wanted: any): table
function config.reader(op)
  local read = options.reader(op .. ": config", FIELDS)
  return function(wanted)
    wanted = read(wanted)
    return {
      algorithm = options.choice(op, "config.algorithm", wanted.algorithm, { "online", "two_pass", "tiled" }),
      threads_per_row = read_power(op, wanted, "threads_per_row", 1, MOST_THREADS),
      block_threads = read_power(op, wanted, "block_threads", 32, MOST_THREADS),
      cluster = read_power(op, wanted, "cluster", 1, MOST_CLUSTER),
      split = options.integer(op, "config.split", wanted.split, 1, MOST_SPLIT),
      shared_kib = options.integer(op, "config.shared_kib", wanted.shared_kib, 1),
    }
  end
end

local KIB = 1024
local THREAD_BYTES = 220 -- at most; with under half of this, a thread's set-up outweighs its work
local SLICE_BYTES = 56 * KIB -- at most; four blocks then share a multiprocessor, and some load while others write
local THIN_SLICE_BYTES = 16 * KIB -- worth a block of its own when the card would otherwise idle
local USUAL_SPLIT = 1024 -- at most; every block reads every partial result of its row

---How many blocks share a row: enough to hold it, and to fill the card.
---@param w SoftmaxWork
---@param bytes number of a row
---@return integer
local function parts_wanted(w, bytes)
  return math.ceil(math.max(bytes / SLICE_BYTES, math.min(w.sms / w.rows, bytes / THIN_SLICE_BYTES)))
end

---A split reads each row twice, so it is for rows far beyond what a cluster holds, or too few to fill the card.
---@param w SoftmaxWork
---@param c table
local function choose_parts(w, c)
  local bytes, threads = w.vectors * w.held_bytes, c.threads_per_row
  local one_row_a_block = not threads or threads == (c.block_threads or math.max(threads, 32))
  local parts = w.layout and 1 or parts_wanted(w, bytes)
  local cluster = math.min(power_above(parts), one_row_a_block and w.most_cluster or 1)
  local most = w.rows * cluster < w.sms and SLICE_BYTES or 2 * w.most_shared_kib * KIB
  c.split = c.split or not c.cluster and bytes / cluster > most and math.min(parts, USUAL_SPLIT) or 1
  c.cluster = c.cluster or c.split > 1 and 1 or cluster
end

---@param w SoftmaxWork
---@param c table
---@param bytes number of a slice
local function choose_threads(w, c, bytes)
  local most = w.scored and THREAD_BYTES * math.min(w.held_bytes / 16, 2) or THREAD_BYTES
  local by_size = math.max(power_above(bytes / most), math.min(power_above(bytes / 64), 4))
  local threads = math.min(by_size, c.block_threads or 512)
  if c.cluster > 1 then
    c.threads_per_row = c.threads_per_row or c.block_threads or math.max(threads, 32)
    c.block_threads = c.block_threads or math.max(c.threads_per_row, 32)
  else
    c.threads_per_row = c.threads_per_row or w.layout and 4 or threads
    c.block_threads = c.block_threads or math.max(c.threads_per_row, w.layout and threads or 1, 128)
  end
end

---A block takes what lets two share a multiprocessor, unless that would mean reading much again and all would fit.
---@param w SoftmaxWork
---@param c table
---@param bytes number of a slice
---@return integer
local function choose_shared_kib(w, c, bytes)
  local half, threads = math.floor(w.most_shared_kib / 2) - 1, c.block_threads
  if w.layout then
    local least = w.scored and 8 * w.held_bytes or w.causal and 256 or 128
    return math.min(math.ceil(threads * math.max(least, math.min(bytes / threads, 256)) / KIB), half)
  end
  local needed = bytes * threads / c.threads_per_row / KIB
  return needed > 1.2 * half and needed <= w.most_shared_kib and w.most_shared_kib or half
end

---Fills in the fields that c lacks.
---@param w SoftmaxWork
---@param c table
---@return SoftmaxConfig
function config.complete(w, c)
  if c.algorithm == "tiled" or next(c) == nil and tiles.preferred(w) then return tiles.complete(w, c) end
  choose_parts(w, c)
  local bytes = math.ceil(w.vectors / (c.cluster * c.split)) * w.held_bytes
  choose_threads(w, c, bytes)
  c.shared_kib = c.shared_kib or choose_shared_kib(w, c, bytes)
  c.algorithm = c.algorithm or "online"
  return c
end

---The rule that a whole config breaks, if any.
---@param w SoftmaxWork
---@param c SoftmaxConfig
---@return string?
function config.broken_rule(w, c)
  local least_kib = math.ceil(c.block_threads * w.held_bytes / 1024)
  if c.threads_per_row > c.block_threads then
    return ("threads_per_row is %d, more than block_threads, %d"):format(c.threads_per_row, c.block_threads)
  elseif c.algorithm == "tiled" then
    return tiles.broken_rule(w, c)
  elseif w.scored and c.block_threads > MOST_SCORED_THREADS then
    return ("with a bias, a mask or a scale of 0 or less, a block can have %d threads"):format(MOST_SCORED_THREADS)
  elseif w.layout and c.cluster * c.split > 1 then
    return "a sparse row stays in one block, so cluster and split must be 1"
  elseif c.cluster > w.most_cluster then
    return ("cluster is %d, and the most on this backend and card is %d"):format(c.cluster, w.most_cluster)
  elseif c.cluster > 1 and c.split > 1 then
    return "a row is shared either by a cluster or by a split, so one of them must be 1"
  elseif c.cluster > 1 and c.threads_per_row < c.block_threads then
    return "a block in a cluster takes one row, so threads_per_row must equal block_threads and be at least 32"
  elseif c.shared_kib < least_kib or c.shared_kib > w.most_shared_kib then
    return ("shared_kib is %d; here it can be %d to %d"):format(c.shared_kib, least_kib, w.most_shared_kib)
  elseif not w.layout and w.vectors > MOST_SHARE * c.threads_per_row * c.cluster * c.split then
    return ("a thread can take %d elements of a row; raise threads_per_row, cluster or split"):format(
      MOST_SHARE * w.length)
  end
end

---The heuristic's choice and its neighbours. The tuner drops those that are illegal, and repeats.
---@param w SoftmaxWork
---@return table[]
function config.candidates(w)
  local usual, list = config.complete(w, {}), {}
  local function add(fields) list[#list + 1] = fields end
  add(usual)
  add { algorithm = "online" }
  for _, kib in ipairs { 8, 16, 32 } do add { algorithm = "tiled", shared_kib = kib } end
  add { algorithm = not w.backward and "two_pass" or nil }
  for _, factor in ipairs { 1, 0.5, 2, 0.25, 4 } do
    local parts = math.ceil(usual.split * usual.cluster * factor)
    local near = config.complete(w, usual.split > 1 and { split = parts } or { cluster = parts })
    for _, times in ipairs { 1, 2, 0.5 } do
      add { split = near.split, cluster = near.cluster, threads_per_row = near.threads_per_row * times }
      add { split = near.split, cluster = near.cluster, block_threads = near.block_threads * times }
    end
  end
  add { shared_kib = w.layout and 2 * usual.shared_kib or w.most_shared_kib }
  add(usual.split > 1 and { split = 1 } or { split = math.min(parts_wanted(w, w.vectors * w.held_bytes), USUAL_SPLIT) })
  return list
end

return config

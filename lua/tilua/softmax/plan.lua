-- From a config to the tl_softmax_plan: how rows are cut and dealt out to thread blocks.
local ffi = require "ffi"
local host = require "tilua.tensor.host"
local tensor = require "tilua.tensor"
local tiles = require "tilua.softmax.tiles"

local Plan = ffi.typeof "tl_softmax_plan"

local TASK_INTEGERS = ffi.sizeof "tl_softmax_task" / 4

---@param power integer of two
---@return integer
local function log2(power) return select(2, math.frexp(power)) - 1 end

---@param plan any
---@param w SoftmaxWork
---@param c SoftmaxConfig
---@return Tensor? partials
local function cut_dense_rows(plan, w, c)
  local parts, line = c.cluster * c.split, w.alignment / w.length
  plan.parts, plan.alignment, plan.lane_shift = parts, w.alignment, log2(c.threads_per_row)
  plan.slice_vectors = math.ceil(w.vectors / parts / line) * line
  plan.capacity = math.min(plan.capacity, math.ceil(plan.slice_vectors / c.threads_per_row))
  if c.split == 1 then return nil end
  local partials = tensor.allocate({ w.rows, parts, 2 }, "f32", "gpu")
  plan.partials = tensor.pointer(partials)
  return partials
end

---@param plan any
---@param w SoftmaxWork
---@param c SoftmaxConfig
---@return any plan
local function cut_tiles(plan, w, c)
  plan.parts, plan.lane_shift = 1, log2(c.threads_per_row)
  plan.spacing_shift = log2(tiles.spacing(w, c.threads_per_row))
  plan.tile_rows = tiles.rows(w, c)
  plan.shared_bytes = plan.tile_rows * tiles.row_bytes(w)
  return plan
end

---Cuts each block row into tasks of about one size: the longer its rows, the more threads each gets, and the fewer go
---in a task. Rows too long to hold come last, since the kernel starts at the end and they take longest.
---@param L Layout
---@param vectors_a_block integer in one row of it
---@param least integer threads on a row
---@param threads integer of a thread block
---@param capacity integer vectors that a thread may hold
---@return ffi.cdata* tasks
---@return integer count
---@return integer capacity that these tasks need
local function list_tasks(L, vectors_a_block, least, threads, capacity)
  local function threads_on(blocks)
    local lanes = math.max(least, threads / L.block)
    while lanes < threads and lanes * capacity < blocks * vectors_a_block do lanes = 2 * lanes end
    return lanes, math.ceil(blocks * vectors_a_block / lanes)
  end
  local held, overlong, count, needed = {}, {}, 0, 1
  for row = 0, L.heads * L.block_rows - 1 do
    local lanes, share = threads_on(L.row_starts[row + 1] - L.row_starts[row])
    if share > 0 then
      table.insert(share > capacity and overlong or held, row)
      count, needed = count + L.block * lanes / threads, math.max(needed, share)
    end
  end
  local tasks, filled = ffi.new("tl_softmax_task[?]", count), 0
  for i = 1, #held + #overlong do
    local row = held[i] or overlong[i - #held]
    local first, blocks = L.row_starts[row], L.row_starts[row + 1] - L.row_starts[row]
    local lanes = threads_on(blocks)
    for first_row = row * L.block, (row + 1) * L.block - 1, threads / lanes do
      tasks[filled], filled = { first, blocks, first_row, log2(lanes) }, filled + 1
    end
  end
  return tasks, count, math.min(needed, capacity)
end

---The tasks are made once, and live as long as the layout.
---@param plan any
---@param w SoftmaxWork
---@param c SoftmaxConfig
local function deal_sparse_rows(plan, w, c)
  local L = w.layout --[[@as Layout]]
  local key = ("softmax %d %d %d %d"):format(w.length, c.threads_per_row, c.block_threads, plan.capacity)
  if not L.cache[key] then
    local tasks, count, capacity = list_tasks(L, L.block / w.length, c.threads_per_row, c.block_threads, plan.capacity)
    local uploaded = host.from_memory(tasks, { count, TASK_INTEGERS }, "i32", "gpu")
    L.cache[key] = { tasks = uploaded, capacity = capacity }
  end
  local dealt = L.cache[key]
  plan.parts, plan.capacity = 1, dealt.capacity
  plan.tasks, plan.task_count = tensor.pointer(dealt.tasks), dealt.tasks.dims[1]
end

---@param w SoftmaxWork
---@param c SoftmaxConfig
---@return any plan
---@return Tensor? partials a temporary, to be freed after the launch
return function(w, c)
  local plan, partials = Plan() --[[@as any]], nil
  plan.two_pass, plan.scored, plan.block_threads = c.algorithm == "two_pass", w.scored, c.block_threads
  if c.algorithm == "tiled" then return cut_tiles(plan, w, c) end
  plan.planes = w.held_bytes / 16
  plan.capacity = math.floor(c.shared_kib * 1024 / (c.block_threads * w.held_bytes))
  if w.layout then deal_sparse_rows(plan, w, c) else partials = cut_dense_rows(plan, w, c) end
  plan.shared_bytes = plan.capacity * c.block_threads * w.held_bytes
  return plan, partials
end

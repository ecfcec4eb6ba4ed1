-- The shapes of dense products: batched, grouped and gathered.
local errors = require "tilua.errors"
local positions = require "tilua.gemm.positions"
local shape = require "tilua.shape"

local MOST_GATHERED = 2 ^ 30 -- positions are held in 32 bits

---@param op string
---@param a Tensor
---@param b Tensor
---@param format string
---@param ... any
local function refuse(op, a, b, format, ...)
  errors.raise("%s: a is %s and b is %s; %s", op, shape.format(a.dims), shape.format(b.dims), format:format(...))
end

---@param call GemmCall
---@param a Tensor
---@param b Tensor
---@return integer[]
local function batched(call, a, b)
  if #a.dims == 2 and #b.dims == 2 then return { call.m, call.n } end
  local batch = shape.broadcast({ unpack(a.dims, 1, #a.dims - 2) }, { unpack(b.dims, 1, #b.dims - 2) })
  if not batch then refuse(call.op.name, a, b, "their leading axes do not broadcast") end
  call.batch = assert(batch)
  local dims = shape.copy(call.batch)
  dims[#batch + 1], dims[#batch + 2] = call.m, call.n
  return dims
end

---@param call GemmCall
---@param a Tensor
---@param b Tensor
---@param offsets any
---@return integer[]
local function row_groups(call, a, b, offsets)
  local op = call.op.name
  if #a.dims ~= 2 or #b.dims ~= 3 then refuse(op, a, b, "with m_offsets they must be (R, K) and (L, K, N)") end
  call.shape, call.offsets, call.batch = "m_groups", positions.offsets(op, "m_offsets", offsets, call.m), { b.dims[1] }
  if #call.offsets.list ~= b.dims[1] + 1 then
    refuse(op, a, b, "%d groups need %d m_offsets, got %d", b.dims[1], b.dims[1] + 1, #call.offsets.list)
  end
  return { call.m, call.n }
end

---@param call GemmCall
---@param a Tensor
---@param b Tensor
---@param offsets any
---@return integer[]
local function depth_groups(call, a, b, offsets)
  local op = call.op.name
  if #a.dims ~= 2 or #b.dims ~= 2 then refuse(op, a, b, "with k_offsets they must be (M, R) and (R, N)") end
  call.shape, call.offsets = "k_groups", positions.offsets(op, "k_offsets", offsets, call.k)
  call.batch = { #call.offsets.list - 1 }
  return { call.batch[1], call.m, call.n }
end

---Fills in a call's sizes and positions.
---@param call GemmCall
---@param a Tensor
---@param b Tensor
---@param o table
---@return integer[] dims of the product
return function(call, a, b, o)
  local op = call.op.name
  if #a.dims < 2 or #b.dims < 2 then refuse(op, a, b, "each needs at least two axes") end
  if o.m_offsets ~= nil and o.k_offsets ~= nil then errors.raise("%s: give m_offsets or k_offsets, not both", op) end
  call.m, call.k, call.n = a.dims[#a.dims - 1], a.dims[#a.dims], b.dims[#b.dims]
  if o.gather ~= nil then
    local axis = o.k_offsets ~= nil and "k" or "m"
    if call[axis] > MOST_GATHERED then refuse(op, a, b, "gather picks from at most 2^30 rows or columns") end
    call.gathered_lines, call.gather = call[axis], positions.gather(op, "gather", o.gather, call[axis])
    call[axis] = #call.gather.list
  end
  if call.k ~= b.dims[#b.dims - 1] then
    refuse(op, a, b, "%s %d columns, so b must have %d rows", o.k_offsets and o.gather and "gather names" or "a has",
      call.k, call.k)
  end
  local dims = o.m_offsets ~= nil and row_groups(call, a, b, o.m_offsets)
    or o.k_offsets ~= nil and depth_groups(call, a, b, o.k_offsets) or batched(call, a, b)
  call.flops = 2 * call.m * call.n * call.k * (call.offsets and 1 or shape.count(call.batch))
  return dims
end

-- The shapes of sparse products. Dense operands are (batch, heads, rows, columns), less any leading axes.
local bands = require "tilua.gemm.bands"
local errors = require "tilua.errors"
local layout = require "tilua.layout.layout"
local shape = require "tilua.shape"
local sparse = require "tilua.sparse"

---@param op string
---@param name string
---@param x Operand
---@return integer[]
local function four_axes(op, name, x)
  if sparse.is_sparse(x) then return sparse.dims(x --[[@as Sparse]]) end
  local dims, rank = x.dims, #x.dims
  if rank < 2 or rank > 4 then
    errors.raise("%s: %s is %s; in a sparse product it has two to four axes: (batch, heads, rows, columns)", op, name,
      shape.format(dims))
  end
  return { dims[rank - 3] or 1, dims[rank - 2] or 1, dims[rank - 1], dims[rank] }
end

---@param name string
---@param x Operand
---@return string
local function described(name, x)
  if not sparse.is_sparse(x) then return ("%s is %s"):format(name, x.shape) end
  local L = x.layout
  return ("%s is %s, in %d x %d blocks of %d"):format(name, x.shape, L.block_rows, L.block_cols, L.block)
end

---@param call GemmCall
---@param L Layout
---@return integer[]
local function sampled(call, L)
  local op, heads = call.op.name, call.batch[2]
  if L.block_rows * L.block ~= call.m or L.block_cols * L.block ~= call.n then
    errors.raise("%s: the product is %d x %d, but the layout's %d x %d blocks of %d cover %d x %d", op, call.m, call.n,
      L.block_rows, L.block_cols, L.block, L.block_rows * L.block, L.block_cols * L.block)
  end
  if L.heads ~= heads and L.heads ~= 1 and heads ~= 1 then
    errors.raise("%s: the operands have %d heads, and the layout has %d", op, heads, L.heads)
  end
  call.shape, call.layout = "sampled", heads == 0 and layout.repeat_head(op, L, 0) or layout.for_heads(op, L, heads)
  call.batch[2] = call.layout.heads
  call.flops = 2 * call.batch[1] * call.layout.nnz * L.block ^ 2 * call.k
  return { call.batch[1], call.batch[2], call.m, call.n }
end

---@param call GemmCall
---@param s Sparse
---@param dense Tensor
---@return integer[]
local function times_dense(call, s, dense)
  local L, batch, heads = s.layout, call.batch[1], call.batch[2]
  call.layout, call.reordered = L, s.transposed
  local free = call.shape == "sparse_a" and call.n or call.m
  call.flops = 2 * batch * (L.heads == 1 and heads or 1) * L.nnz * L.block ^ 2 * free
  local uses = free * batch * heads / math.max(s.values.dims[1] * L.heads, 1)
  call.expands = call.device == "gpu" and bands.better_dense(call.shape == "sparse_a" and L or L:t(), uses)
  local rank = math.max(#dense.dims, batch ~= 1 and 4 or heads ~= 1 and 3 or 2)
  return { select(5 - rank, batch, heads, call.m, call.n) }
end

---Fills in a call's sizes and layout.
---@param call GemmCall
---@param a Operand
---@param b Operand
---@param o table
---@return integer[] dims of the product
return function(call, a, b, o)
  local op, sparse_a, sparse_b = call.op.name, sparse.is_sparse(a), sparse.is_sparse(b)
  if sparse_a and sparse_b or (sparse_a or sparse_b) and o.layout ~= nil then
    errors.raise("%s: only one of a, b and the result can be sparse; s:to_dense() makes an operand dense", op)
  end
  for _, name in ipairs { "m_offsets", "k_offsets", "gather" } do
    if o[name] ~= nil then errors.raise("%s: a sparse product takes no %s", op, name) end
  end
  local left, right = four_axes(op, "a", a), four_axes(op, "b", b)
  local batch = shape.broadcast({ left[1], left[2] }, { right[1], right[2] })
  if left[4] ~= right[3] or not batch then
    errors.raise("%s: %s and %s; %s", op, described("a", a), described("b", b),
      batch and ("a has %d columns, but b has %d rows"):format(left[4], right[3]) or "batches or heads differ")
  end
  call.batch, call.m, call.k, call.n = assert(batch), left[3], left[4], right[4]
  if o.layout ~= nil then return sampled(call, layout.expect(op, "layout", o.layout)) end
  call.shape = sparse_a and "sparse_a" or "sparse_b"
  return times_dense(call, (sparse_a and a or b) --[[@as Sparse]], (sparse_a and b or a) --[[@as Tensor]])
end

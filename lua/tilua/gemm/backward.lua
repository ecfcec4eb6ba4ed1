-- T.gemm_backward. With c = a b, the gradients are da = grad b' and db = a' grad, each a product of its own.
local errors = require "tilua.errors"
local gemm = require("tilua.gemm").gemm
local options = require "tilua.options"
local pointwise = require "tilua.glue.pointwise"
local shape = require "tilua.shape"
local sparse = require "tilua.sparse"
local tensor = require "tilua.tensor"

local OP = "gemm_backward"

local read_options = options.reader(OP, { "m_offsets", "k_offsets", "dtype", "precision", "backend" })

---@param x Operand
---@return integer[]
local function dims_of(x) return sparse.is_sparse(x) and sparse.dims(x --[[@as Sparse]]) or x.dims end

---@param dims integer[]
---@return integer[]
local function leading(dims) return { unpack(dims, 1, #dims - 2) } end

---The options for one of the two products.
---@param o table
---@param more table
---@return table
local function with(o, more)
  more.dtype, more.precision, more.backend = more.dtype or o.dtype, o.precision, o.backend
  return more
end

---@param grad Operand
---@param a Operand
---@param b Operand
---@param o table
local function validate(grad, a, b, o)
  local sparse_count = 0
  for name, x in pairs { grad = grad or false, a = a or false, b = b or false } do
    sparse_count = sparse_count + (sparse.is_sparse(x) and 1 or 0)
    local t = tensor.expect(OP, name, sparse.is_sparse(x) and x.values or x or nil)
    if #t.dims < 2 then errors.raise("%s: %s is %s; it needs at least two axes", OP, name, shape.format(t.dims)) end
  end
  if sparse_count > 1 then errors.raise("%s: only one of grad, a and b can be sparse", OP) end
  if grad.dtype ~= a.dtype or b.dtype ~= a.dtype then
    errors.raise("%s: grad is %s, a is %s and b is %s; they must have one dtype", OP, grad.dtype, a.dtype, b.dtype)
  end
  if o.m_offsets ~= nil and o.k_offsets ~= nil then errors.raise("%s: give m_offsets or k_offsets, not both", OP) end
  local g, left, right = dims_of(grad), dims_of(a), dims_of(b)
  ---@type integer[]?
  local batch = o.m_offsets and {} or o.k_offsets and { g[1] } or shape.broadcast(leading(left), leading(right))
  local fits = batch and left[#left] == right[#right - 1] and g[#g - 1] == left[#left - 1] and g[#g] == right[#right]
  local own = leading(g)
  if fits and sparse.is_sparse(grad) then batch = shape.broadcast(assert(batch), { 1, own[2] }) end
  local both = fits and batch and shape.broadcast(batch, own)
  if not (both and shape.count(both) == shape.count(own) and shape.count(both) == shape.count(assert(batch))) then
    errors.raise("%s: grad is %s, which is not the shape of the product of a %s and b %s", OP, shape.format(g),
      shape.format(left), shape.format(right))
  end
end

---Sums t, which is f32 or f64, over the axes on which `dims` was broadcast.
---@param t Tensor
---@param dims integer[]
---@param element Dtype
---@return Tensor
local function summed_to(t, dims, element)
  local extra = #t.dims - #dims
  for axis = #t.dims - 2, 1, -1 do
    if t.dims[axis] ~= (dims[axis - extra] or 1) then t = t:sum(axis - 1) end
  end
  return pointwise.contiguous(t, element):reshape(dims)
end

---@param x Operand
---@param y Operand
---@param dims integer[]
---@return boolean
local function needs_sum(x, y, dims)
  return shape.count(assert(shape.broadcast(leading(dims_of(x)), leading(dims_of(y))))) ~= shape.count(leading(dims))
end

---@param x Operand
---@return Dtype
local function wide(x) return x.dtype == "f64" and "f64" or "f32" end

---The product x y, as the gradient of a dense operand of the shape `dims`.
---@param x Operand
---@param y Operand
---@param dims integer[]
---@param o table
---@return Tensor
local function dense_gradient(x, y, dims, o)
  if not needs_sum(x, y, dims) then return gemm(x, y, with(o, {})):reshape(dims) end
  return summed_to(gemm(x, y, with(o, { dtype = wide(x) })) --[[@as Tensor]], dims, o.dtype or x.dtype)
end

---The product x y, as the gradient of s, and stored as s is.
---@param x Tensor
---@param y Tensor
---@param s Sparse
---@param o table
---@return Sparse
local function sparse_gradient(x, y, s, o)
  if s.transposed then return sparse_gradient(y:t(), x:t(), s:t(), o):t() end
  local L, batch = s.layout, s.values.dims[1]
  if not needs_sum(x, y, sparse.dims(s)) then return gemm(x, y, with(o, { layout = L })) --[[@as Sparse]] end
  local full = gemm(x, y, with(o, { layout = L, dtype = wide(x) }))
  local repeats = L.heads == 1 and full.layout.heads or 1
  local copies = full.values:reshape { full.values.dims[1], repeats, L.nnz, L.block ^ 2 }
  local summed = summed_to(copies, { batch, 1, L.nnz, L.block ^ 2 }, o.dtype or x.dtype)
  return sparse.new(summed:reshape(s.values.dims), L)
end

---@param x Operand
---@param y Operand
---@param operand Operand
---@param o table
---@return Operand
local function gradient(x, y, operand, o)
  if not sparse.is_sparse(operand) then return dense_gradient(x, y, operand.dims, o) end
  return sparse_gradient(x --[[@as Tensor]], y --[[@as Tensor]], operand --[[@as Sparse]], o)
end

---@param t Operand
---@return Tensor? rows all its batches' rows as one matrix, if that needs no copy
local function stacked(t)
  if not (tensor.is(t) and tensor.is_contiguous(t --[[@as Tensor]])) then return nil end
  return t:reshape { shape.count(t.dims) / math.max(t.dims[#t.dims], 1), t.dims[#t.dims] }
end

---@param grad Operand
---@param a Operand
---@param b Operand
---@param o? table
---@return Operand da
---@return Operand db
return function(grad, a, b, o)
  o = read_options(o)
  validate(grad, a, b, o)
  if o.m_offsets then
    local da = gemm(grad, b:t(), with(o, { m_offsets = o.m_offsets }))
    return da, (gemm(a:t(), grad, with(o, { k_offsets = o.m_offsets })))
  end
  if o.k_offsets then
    local da = tensor.allocate(a.dims, o.dtype or a.dtype, a.device)
    gemm(b, grad:t(), with(o, { m_offsets = o.k_offsets, out = da:t() }))
    return da, (gemm(a:t(), grad, with(o, { m_offsets = o.k_offsets })))
  end
  -- One weight shared by all batches: its gradient sums over their rows, which one deeper product does at once.
  local shared = tensor.is(b) and #b.dims == 2 and tensor.count(b --[[@as Tensor]]) > 0
  local rows, grad_rows = shared and stacked(a), shared and stacked(grad)
  local db = rows and grad_rows and gradient(rows:t(), grad_rows, b, o) or gradient(a:t(), grad, b, o)
  return gradient(grad, b:t(), a, o), db
end

-- T.gemm_backward. With c = a b, the gradients are da = grad b' and db = a' grad, each a product of its own.
local dense_shapes = require "tilua.gemm.dense"
local dtype = require "tilua.dtype"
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

---Whether two lists of sizes are the same but for leading sizes of 1.
---@param a integer[]
---@param b integer[]
---@return boolean
local function alike(a, b)
  for from_end = 0, math.max(#a, #b) - 1 do
    if (a[#a - from_end] or 1) ~= (b[#b - from_end] or 1) then return false end
  end
  return true
end

---The options for one of the two products.
---@param o table
---@param more table
---@return table
local function with(o, more)
  more.dtype, more.precision, more.backend = more.dtype or o.dtype, o.precision, o.backend
  return more
end

---A transposed view that does not keep `x:free()` from releasing the memory.
---@generic X: Operand
---@param x X
---@return X
local function turned(x)
  local view = (x --[[@as Operand]]):t()
  tensor.borrowed(view.values or view --[[@as Tensor]])
  return view
end

---@param t Tensor
---@param dims integer[]
---@return Tensor
local function reshaped(t, dims) return tensor.borrowed(t:reshape(dims)) end

---@param grad Operand
---@param a Operand
---@param b Operand
---@return boolean any_sparse
local function validate_operands(grad, a, b)
  local sparse_count, operands = 0, { grad, a, b }
  for i, name in ipairs { "grad", "a", "b" } do
    local x = operands[i]
    sparse_count = sparse_count + (sparse.is_sparse(x) and 1 or 0)
    local t = tensor.expect(OP, name, sparse.is_sparse(x) and x.values or x)
    dtype.expect_float(OP, name, t)
    if #t.dims < 2 then errors.raise("%s: %s is %s; it needs at least two axes", OP, name, shape.format(t.dims)) end
    if t.device ~= grad.device then
      errors.raise("%s: grad is on the %s and %s on the %s", OP, grad.device:upper(), name, t.device:upper())
    end
  end
  if sparse_count > 1 then errors.raise("%s: only one of grad, a and b can be sparse", OP) end
  if grad.dtype ~= a.dtype or b.dtype ~= a.dtype then
    errors.raise("%s: grad is %s, a is %s and b is %s; they must have one dtype", OP, grad.dtype, a.dtype, b.dtype)
  end
  return sparse_count > 0
end

---The leading axes of a grouped product's result. Its mistakes are those of T.gemm with the same a, b and offsets.
---@param a Tensor
---@param b Tensor
---@param o table
---@return integer[]
local function grouped_batch(a, b, o) return leading(dense_shapes({ op = { name = OP } } --[[@as any]], a, b, o)) end

---@param grad Operand
---@param a Operand
---@param b Operand
---@param o table
local function validate(grad, a, b, o)
  local any_sparse, grouped = validate_operands(grad, a, b), o.m_offsets ~= nil or o.k_offsets ~= nil
  if any_sparse and grouped then errors.raise("%s: a sparse product takes no offsets", OP) end
  options.choice(OP, "dtype", o.dtype, dtype.FLOATS)
  local g, left, right = dims_of(grad), dims_of(a), dims_of(b)
  local batch = grouped and grouped_batch(a --[[@as Tensor]], b --[[@as Tensor]], o)
    or shape.broadcast(leading(left), leading(right))
  local fits = batch and left[#left] == right[#right - 1] and g[#g - 1] == left[#left - 1] and g[#g] == right[#right]
  local own = leading(g)
  if fits and sparse.is_sparse(grad) then batch = shape.broadcast(assert(batch), { 1, own[2] }) end
  if not (fits and batch and alike(batch, own) and (not grouped or #own == #batch)) then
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
  return reshaped(pointwise.contiguous(t, element), dims)
end

---@param x Operand
---@param y Operand
---@param dims integer[]
---@return boolean
local function needs_sum(x, y, dims)
  return not alike(assert(shape.broadcast(leading(dims_of(x)), leading(dims_of(y)))), leading(dims))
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
  if not needs_sum(x, y, dims) then return reshaped(gemm(x, y, with(o, {})) --[[@as Tensor]], dims) end
  return summed_to(gemm(x, y, with(o, { dtype = wide(x) })) --[[@as Tensor]], dims, o.dtype or x.dtype)
end

---The product x y, as the gradient of s, and stored as s is.
---@param x Tensor
---@param y Tensor
---@param s Sparse
---@param o table
---@return Sparse
local function sparse_gradient(x, y, s, o)
  if s.transposed then return turned(sparse_gradient(turned(y), turned(x), turned(s), o)) end
  local L, batch = s.layout, s.values.dims[1]
  if not needs_sum(x, y, sparse.dims(s)) then return gemm(x, y, with(o, { layout = L })) --[[@as Sparse]] end
  local full = gemm(x, y, with(o, { layout = L, dtype = wide(x) }))
  local repeats = L.heads == 1 and full.layout.heads or 1
  local copies = full.values:reshape { full.values.dims[1], repeats, L.nnz, L.block ^ 2 }
  local summed = summed_to(copies, { batch, 1, L.nnz, L.block ^ 2 }, o.dtype or x.dtype)
  return sparse.new(reshaped(summed, s.values.dims), L)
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
  return reshaped(t --[[@as Tensor]], { shape.count(t.dims) / math.max(t.dims[#t.dims], 1), t.dims[#t.dims] })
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
    local da = gemm(grad, turned(b), with(o, { m_offsets = o.m_offsets }))
    return da, (gemm(turned(a), grad, with(o, { k_offsets = o.m_offsets })))
  end
  if o.k_offsets then
    local da = tensor.allocate(a.dims, o.dtype or a.dtype, a.device)
    gemm(b, turned(grad), with(o, { m_offsets = o.k_offsets, out = turned(da) }))
    return da, (gemm(turned(a), grad, with(o, { m_offsets = o.k_offsets })))
  end
  -- One weight shared by all batches: its gradient sums over their rows, which one deeper product does at once.
  local shared = tensor.is(b) and #b.dims == 2 and tensor.count(b --[[@as Tensor]]) > 0
  local rows, grad_rows = shared and stacked(a), shared and stacked(grad)
  local db = rows and grad_rows and gradient(turned(rows), grad_rows, b, o) or gradient(turned(a), grad, b, o)
  return gradient(grad, turned(b), a, o), db
end

-- The cublas backend: cuBLASLt with as much of the chain as it can fuse, and our own pass for the rest.
local ffi = require "ffi"
local copy = require "tilua.shallow_copy"
local dtype = require "tilua.dtype"
local kernels = require "tilua.gemm.kernels"
local kinds = require "tilua.chain.kinds"
local matrix = require "tilua.gemm.matrix"
local native = require "tilua.native"
local problem = require "tilua.gemm.problem"
local tensor = require "tilua.tensor"

local C = native.C
local WORKSPACE_BYTES = 32 * 2 ^ 20 -- what NVIDIA recommends for Hopper
local ACTIVATIONS = { [kinds.of_name.relu] = C.TL_CUBLAS_RELU, [kinds.of_name.gelu_tanh] = C.TL_CUBLAS_GELU }
local GELU_ERROR = 2 ^ -11 -- cuBLASLt's GELU is built on the hardware's approximate tanh

local cublas = {}

local workspace ---@type Tensor?

---@param call GemmCall
---@return string?
function cublas.refusal(call)
  if call.gather then return "it cannot gather" end
  return C.tl_cublas_open() ~= 0 and ffi.string(C.tl_error()) or nil
end

---@param m Matrix
---@param rows integer
---@param cols integer
---@return boolean
local function row_major(m, rows, cols) return (m.col == 1 or cols == 1) and (m.row >= cols or rows == 1) end

---@class Fusion
---@field count integer of steps
---@field alpha? number
---@field addend? ProblemStep
---@field bias? Matrix
---@field activation? integer

---The longest start of the chain of the form: a number's mul, a matrix's add and a bias, then relu or gelu_tanh.
---@param p Problem
---@param element Dtype of what cuBLASLt will write
---@return Fusion
local function fusion(p, element)
  local fused = { count = 0 }
  for i, step in ipairs(p.steps) do
    local m = step.matrix --[[@as Matrix]]
    local addable = step.kind == kinds.ADD and not step.weight and m.tensor.dtype == element and m.col == 1
    if i == 1 and step.kind == kinds.AFFINE and step.b == 0 and step.a ~= 0 then
      fused.alpha = step.a
    elseif addable and tensor.count(m.tensor) == p.n and matrix.aligned(m) and step.a == 1 and not fused.bias then
      fused.bias = m
    elseif addable and m.row >= p.n and not fused.addend and p.shape ~= "triangle" then
      fused.addend = step
    else
      fused.activation = ACTIVATIONS[step.kind]
      fused.count = fused.activation and i or i - 1
      break
    end
  end
  return fused
end

---What is fused, and whether cuBLASLt can then write the result itself.
---@param p Problem
---@return Fusion
---@return boolean whole
local function division(p)
  local element, result = p.a.tensor.dtype, assert(p.steps[#p.steps].matrix)
  local written = result.tensor.dtype
  if (written == element or written == "f32") and row_major(result, p.m, p.n) and p.shape ~= "triangle" then
    local fused = fusion(p, written)
    local plain = written == element or not (fused.bias or fused.activation)
    if fused.count == #p.steps - 1 and plain then return fused, true end
  end
  return fusion(p, element), false
end

---@param target any a tl_matrix
---@param m Matrix
---@param outer integer
---@param rows integer
---@param cols integer
---@return boolean row_major
local function encode(target, m, outer, rows, cols)
  local across = row_major(m, rows, cols)
  matrix.encode(target, matrix.moved(m, outer * m.outer))
  if across then target.row = math.max(m.row, cols) else target.col = math.max(m.col, rows) end
  return across
end

---@param p Problem
---@param m Matrix
---@param rows integer
---@param cols integer
---@return Matrix
local function usable(p, m, rows, cols)
  if row_major(m, rows, cols) or row_major(matrix.transposed(m), cols, rows) then return m end
  return matrix.packed(m, p.outer, p.inner, rows, cols)
end

---@param p Problem whose chain is all fused
---@param fused Fusion
local function multiply(p, fused)
  local a, b, d = usable(p, p.a, p.m, p.k), usable(p, p.b, p.k, p.n), assert(p.steps[#p.steps].matrix)
  workspace = workspace or tensor.allocate({ WORKSPACE_BYTES / 4 }, "f32", "gpu")
  local g = ffi.new("tl_cublas_gemm", {
    batches = p.inner, m = p.m, n = p.n, k = p.k, tf32 = p.tf32 or false, alpha = fused.alpha or 1,
    beta = fused.addend and fused.addend.a or 0, activation = fused.activation or C.TL_CUBLAS_LINEAR,
    bias = fused.bias and matrix.pointer(fused.bias),
    workspace = tensor.pointer(workspace), workspace_bytes = WORKSPACE_BYTES,
  }) --[[@as any]]
  for outer = 0, p.outer - 1 do
    g.a_row_major, g.b_row_major = encode(g.a, a, outer, p.m, p.k), encode(g.b, b, outer, p.k, p.n)
    encode(g.c, fused.addend and fused.addend.matrix or d, outer, p.m, p.n)
    encode(g.d, d, outer, p.m, p.n)
    native.check(C.tl_cublas_multiply(g), p.name)
  end
end

---@param p Problem without groups
local function run(p)
  if p.k == 0 then return kernels.apply(p) end
  local fused, whole = division(p)
  if whole then return multiply(p, fused) end
  local first, rest = problem.cut(p, fused.count, p.a.tensor.dtype)
  multiply(first, fused)
  kernels.apply(rest)
end

---@param p Problem
function cublas.launch(p) problem.each_group(p, run) end

---How many of the problem's steps cuBLASLt runs, or nil if it runs them all.
---@param p Problem
---@return integer?
function cublas.cut(p)
  local fused, whole = division(p)
  return not whole and fused.count or nil
end

---Lets the reference allow for this backend's roundings: between its two passes, and on the way into cuBLASLt's own
---epilogue, which some of its algorithms run on the rounded product.
---@param p Problem for the reference; it is changed
---@param judged Problem the same, on the tensors that cuBLASLt gets
function cublas.allow_for(p, judged)
  local fused, whole = division(judged)
  local rounding = 2 ^ -dtype.precision[p.a.tensor.dtype]
  for i = 1, (fused.bias or fused.activation) and fused.count or 0 do
    p.steps[i] = copy(p.steps[i])
    p.steps[i].allowance = rounding
  end
  if fused.activation == C.TL_CUBLAS_GELU then p.steps[fused.count].allowance = 2 * rounding + GELU_ERROR end
  if whole then return end
  table.insert(p.steps, fused.count + 1, { kind = kinds.AFFINE, a = 1, b = 0, allowance = rounding })
end

return cublas

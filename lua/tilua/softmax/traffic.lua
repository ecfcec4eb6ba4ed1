-- The least bytes that a softmax must move: its result, and of its inputs what `causal` does not drop.
local dtype = require "tilua.dtype"
local tensor = require "tilua.tensor"

---The share of a matrix's elements whose column is at most their row.
---@param rows integer
---@param columns integer
---@return number
local function lower_share(rows, columns)
  local side = math.min(rows, columns)
  return (side * (side + 1) / 2 + (rows - side) * columns) / math.max(rows * columns, 1)
end

---@param L Layout
---@return number
local function lower_share_of_layout(L)
  if not L.cache.lower_share then
    local blocks, diagonal = 0, lower_share(L.block, L.block)
    L:each(function(_, r, c) blocks = blocks + (c < r and 1 or c == r and diagonal or 0) end)
    L.cache.lower_share = blocks / math.max(L.nnz, 1)
  end
  return L.cache.lower_share
end

---@param call SoftmaxCall
---@return number
return function(call)
  local out, dims, share = call.outputs[1], call.dims, 1
  if call.causal then
    share = call.layout and lower_share_of_layout(call.layout) or lower_share(dims[#dims - 1] or 1, dims[#dims])
  end
  local bytes = tensor.bytes(out)
  for _, input in ipairs(call.inputs) do
    bytes = bytes + math.ceil(share * math.min(tensor.count(input), tensor.count(out))) * dtype.size[input.dtype]
  end
  return bytes
end

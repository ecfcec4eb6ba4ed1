-- A layout's indices as i32 tensors, for kernels. Each is made once for a layout and a device.
local ffi = require "ffi"
local host = require "tilua.tensor.host"

local tables = {}

---Makes a function of (layout, device) that caches what `build` gives in the layout.
---@param build fun(L: Layout): ffi.cdata*, integer the int32s, and how many
---@return fun(L: Layout, where: Device): Tensor
function tables.cached(build)
  local keys = { cpu = {}, gpu = {} }
  return function(L, where)
    local cache, key = L.cache, keys[where]
    if not cache[key] then
      local integers, count = build(L)
      cache[key] = host.from_memory(integers, { count }, "i32", where)
    end
    return cache[key]
  end
end

---The number of each block row's first block, over all heads, and then nnz.
tables.row_starts = tables.cached(function(L) return L.row_starts, L.heads * L.block_rows + 1 end)

---Each block's column.
tables.columns = tables.cached(function(L) return L.columns, L.nnz end)

---Each block's row, counted over all heads.
tables.rows = tables.cached(function(L)
  local rows = ffi.new("int32_t[?]", L.nnz)
  L:each(function(h, r, _, number) rows[number] = h * L.block_rows + r end)
  return rows, L.nnz
end)

---The number that each block has in the transposed layout.
tables.transposed_numbers = tables.cached(function(L)
  local numbers, filled = ffi.new("int32_t[?]", L.nnz), ffi.new("int32_t[?]", L.heads * L.block_cols)
  local starts = L:t().row_starts
  L:each(function(h, _, c, number)
    local row = h * L.block_cols + c
    numbers[number], filled[row] = starts[row] + filled[row], filled[row] + 1
  end)
  return numbers, L.nnz
end)

return tables

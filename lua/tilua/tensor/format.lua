-- How tensors print: a line that says what they are, then their elements, with the middle of a large one left out.
local host = require "tilua.tensor.host"
local shape = require "tilua.tensor.shape"
local tensor = require "tilua.tensor"

local format = {}

local MOST_ROWS, MOST_COLUMNS, MOST_MATRICES = 12, 10, 4
local STYLE = { bf16 = "%.4g", f16 = "%.4g", f32 = "%.6g", f64 = "%.8g", expected = "%.8g", i32 = "%d", i64 = "%.0f",
  e4m3 = "%.4g", e5m2 = "%.5g" }
local GAP = -1

---The positions to show along an axis, with GAP where some are left out.
---@param size integer
---@param most integer
---@param edge integer how many to show at each end when there are more than `most`
---@return integer[]
local function shown(size, most, edge)
  local positions = {}
  for i = 0, (size > most and edge or size) - 1 do positions[#positions + 1] = i end
  if size <= most then return positions end
  positions[#positions + 1] = GAP
  for i = size - edge, size - 1 do positions[#positions + 1] = i end
  return positions
end

---@param t Tensor
---@param offset integer
---@return string
local function cell(t, offset)
  local element = tensor.view(t, {}, {}, offset)
  local value = host.read("print", element)[1]
  element:free()
  return STYLE[t.dtype]:format(value)
end

---Appends the lines of the matrix at `offset`, with its columns aligned.
---@param lines string[]
---@param t Tensor
---@param offset integer
local function add_matrix(lines, t, offset)
  local rank, rows, widths = #t.dims, {}, {}
  for r, row in ipairs(shown(t.dims[rank - 1] or 1, MOST_ROWS, 3)) do
    rows[r] = {}
    for c, column in ipairs(shown(t.dims[rank] or 1, MOST_COLUMNS, 3)) do
      local at = offset + row * (t.pitches[rank - 1] or 0) + column * (t.pitches[rank] or 0)
      rows[r][c] = (row == GAP or column == GAP) and "..." or cell(t, at)
      widths[c] = math.max(widths[c] or 0, #rows[r][c])
    end
  end
  for _, cells in ipairs(rows) do
    for c, text in ipairs(cells) do cells[c] = (" "):rep(widths[c] + 2 - #text) .. text end
    lines[#lines + 1] = table.concat(cells)
  end
end

---@param lines string[]
---@param t Tensor
---@param index integer counts the matrices in row-major order
local function add_labelled_matrix(lines, t, index)
  local label, offset = ":, :]", t.offset
  for axis = #t.dims - 2, 1, -1 do
    local position = index % t.dims[axis]
    label, offset = ("%d, %s"):format(position, label), offset + position * t.pitches[axis]
    index = (index - position) / t.dims[axis]
  end
  if #t.dims > 2 then lines[#lines + 1] = "[" .. label end
  add_matrix(lines, t, offset)
end

---@param t Tensor
---@return string
function format.show(t)
  local title = ("tensor %s %s %s"):format(shape.format(t.dims), t.dtype, t.device)
  if t.freed then return title .. ", freed" end
  if not tensor.is_contiguous(t) then title = title .. ", strides " .. shape.format(t.pitches) end
  if tensor.count(t) == 0 then return title end
  local lines = { title }
  for _, index in ipairs(shown(shape.count { unpack(t.dims, 1, #t.dims - 2) }, MOST_MATRICES, 1)) do
    if index == GAP then lines[#lines + 1] = "..." else add_labelled_matrix(lines, t, index) end
  end
  return table.concat(lines, "\n")
end

return format

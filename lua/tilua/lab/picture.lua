-- Small pictures of the layouts that a variant used, for the log. Their size does not grow with the layout's.
---@class Picture
---@field size string as in "16 heads of 64 x 64 blocks of 128"
---@field density number
---@field rows string[] head 0, a digit a cell: 0 is empty, 9 is full

local picture = {}

local MAX_CELLS, MAX_PICTURES = 32, 4

---@param layout table
---@param top integer the first of its block rows
---@param span integer blocks along a cell's side
---@return string
local function row_of_cells(layout, top, span)
  local height, kept, digits = math.min(span, layout.block_rows - top), {}, {}
  for i = layout:row(0, top), select(2, layout:row(0, top + height - 1)) do
    local x = math.floor(layout.columns[i] / span)
    kept[x] = (kept[x] or 0) + 1
  end
  for x = 0, math.ceil(layout.block_cols / span) - 1 do
    local share = (kept[x] or 0) / (height * math.min(span, layout.block_cols - x * span))
    digits[x + 1] = share == 1 and 9 or math.ceil(8 * share)
  end
  return table.concat(digits)
end

---@param layout table
---@return Picture
local function draw(layout)
  local span, rows = math.ceil(math.max(layout.block_rows, layout.block_cols) / MAX_CELLS), {}
  for top = 0, layout.block_rows - 1, span do rows[#rows + 1] = row_of_cells(layout, top, span) end
  return { size = layout:size_text(), density = layout.density, rows = rows }
end

---@param ops { layout: table? }[]
---@return Picture[]? pictures nil if no op was sparse
function picture.of_ops(ops)
  local pictures, seen = {}, {}
  for _, op in ipairs(ops) do
    local layout = op.layout
    if layout and layout.nnz > 0 and not seen[layout] and #pictures < MAX_PICTURES then
      pictures[#pictures + 1], seen[layout], seen[layout.cache.transpose or layout] = draw(layout), true, true
    end
  end
  return pictures[1] and pictures
end

return picture

-- Draws a layout for the terminal. A large one is shrunk, with shades for how full each cell is.
local MAX_CELLS = 40 -- along either side
local MAX_PICTURES = 4
local EMPTY, FULL, SHADES = "· ", "██", { "░░", "▒▒", "▓▓" }

---@param kept integer
---@param area integer
---@return string
local function cell(kept, area)
  if kept == 0 then return EMPTY end
  return kept == area and FULL or SHADES[math.ceil(kept / area * #SHADES)]
end

---One line of cells, for the block rows from `top`.
---@param layout Layout
---@param h integer
---@param top integer
---@param span integer blocks along a cell's side
---@return string
local function line(layout, h, top, span)
  local height, kept, cells = math.min(span, layout.block_rows - top), {}, {}
  local first, _ = layout:row(h, top)
  local _, last = layout:row(h, top + height - 1)
  for i = first, last do
    local x = math.floor(layout.columns[i] / span)
    kept[x] = (kept[x] or 0) + 1
  end
  for x = 0, math.ceil(layout.block_cols / span) - 1 do
    cells[x + 1] = cell(kept[x] or 0, height * math.min(span, layout.block_cols - x * span))
  end
  return (table.concat(cells):gsub(" $", ""))
end

---Whether head h keeps the same blocks as the head before it.
---@param layout Layout
---@param h integer
---@return boolean
local function repeats(layout, h)
  for r = 0, layout.block_rows - 1 do
    local first, last = layout:row(h, r)
    local other_first, other_last = layout:row(h - 1, r)
    if last - first ~= other_last - other_first then return false end
    for i = 0, last - first do
      if layout.columns[first + i] ~= layout.columns[other_first + i] then return false end
    end
  end
  return true
end

---@param layout Layout
---@return string
return function(layout)
  local span = math.max(1, math.ceil(math.max(layout.block_rows, layout.block_cols) / MAX_CELLS))
  local lines = { ("layout: %s, %d kept (%.3g%%)"):format(layout:size_text(), layout.nnz, 100 * layout.density) }
  if span > 1 then lines[1] = lines[1] .. ("; a cell is %d x %d blocks"):format(span, span) end
  local h = 0
  for _ = 1, MAX_PICTURES do
    local last = h
    while last + 1 < layout.heads and repeats(layout, last + 1) do last = last + 1 end
    if layout.heads > 1 then lines[#lines + 1] = last > h and ("heads %d to %d"):format(h, last) or "head " .. h end
    for top = 0, layout.block_rows - 1, span do lines[#lines + 1] = line(layout, h, top, span) end
    h = last + 1
    if h == layout.heads then return table.concat(lines, "\n") end
  end
  lines[#lines + 1] = ("and %d more; :strings(h) gives any head"):format(layout.heads - h)
  return table.concat(lines, "\n")
end

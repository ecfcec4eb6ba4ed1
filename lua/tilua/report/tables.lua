-- Results as tables: for the terminal, in Markdown and as CSV.
local grid = require "tilua.base.grid"
local json = require "tilua.base.json"
local measures = require "tilua.report.measures"
local results = require "tilua.report.results"
local values = require "tilua.report.values"

local tables = {}

---@param format string
---@param x number?
---@param scale? number
---@return string
local function optional(format, x, scale) return x and format:format(x * (scale or 1)) or "" end

---@param x number?
---@return string
local function rate(x) return grid.figure(x ~= 0 and x or nil) end

---@param x number?
---@return string
local function ratio(x) return optional(x and x < 0.1 and "%.2gx" or "%.2fx", x) end

---@alias Column { title: string, cell: fun(line: Line, row: Row, result: Results): string }

---@type Column[]
local COLUMNS = {
  { title = "device", cell = function(line, _, result) return result.many_devices and line.device or "" end },
  { title = "build", cell = function(line, _, result) return result.many_builds and line.build or "" end },
  { title = "variant", cell = function(line) return line.variant end },
  { title = "us", cell = function(line) return grid.figure(line.us) end },
  { title = "noise", cell = function(line) return optional("%.1f%%", line.us and (line.noise or 0), 100) end },
  { title = "TFLOP/s", cell = function(line) return rate(line.tflops) end },
  { title = "GB/s", cell = function(line) return rate(line.gbps) end },
  { title = "roofline", cell = function(line) return optional("%.0f%%", line.roofline, 100) end },
  { title = "speed-up", cell = function(_, row) return ratio(row.speedup) end },
}

---These follow the metrics.
---@type Column[]
local LAST_COLUMNS = {
  { title = "backend", cell = function(line) return line.backend or "" end },
  { title = "check", cell = function(line) return line.ok and "ok" or "FAILED" end },
  { title = "throttled", cell = function(line) return line.throttled or "" end },
}

---Those columns, and one for each metric.
---@param result Results
---@return Column[]
local function columns_for(result)
  local columns, taken = { unpack(COLUMNS) }, {}
  for _, name in ipairs(result.varying) do taken[name] = true end
  for _, list in ipairs { COLUMNS, LAST_COLUMNS } do
    for _, column in ipairs(list) do taken[column.title] = true end
  end
  for _, name in ipairs(measures.metric_names { result }) do
    local function cell(_, row) return measures.text(measures.metric(row, name)) end
    columns[#columns + 1] = { title = measures.qualified(name, taken), cell = cell }
  end
  for _, column in ipairs(LAST_COLUMNS) do columns[#columns + 1] = column end
  return columns
end

---The table that people read: the varying parameters, then each column that some row fills.
---@param result Results
---@return string[] header, string[][] rows
function tables.cells(result)
  local header, rows = { unpack(result.varying) }, {}
  for i, row in ipairs(result.rows) do
    rows[i] = {}
    for j, name in ipairs(result.varying) do rows[i][j] = values.show(row.params[name]) end
  end
  for _, column in ipairs(columns_for(result)) do
    local j, filled = #header + 1, false
    for i, row in ipairs(result.rows) do
      rows[i][j] = column.cell(row.line, row, result)
      filled = filled or rows[i][j] ~= ""
    end
    header[j] = filled and column.title or nil
  end
  return header, rows
end

---@param result Results
---@return string
local function title(result)
  local fixed = results.settings(result.rows[1], result.fixed)
  return result.name .. (fixed == "" and "" or "  " .. fixed)
end

---@param result Results
---@return string
function tables.provenance(result)
  local parts = {}
  for _, field in ipairs { "device", "driver", "build", "seed" } do
    local found = results.distinct(result.rows, field)
    parts[#parts + 1] = found[1] and ("%s%s %s"):format(field, found[2] and "s" or "", table.concat(found, " and "))
  end
  return table.concat(parts, ", ")
end

---What a reader must know before trusting the times.
---@param result Results
---@return string?
function tables.caution(result)
  if result.many_devices then return "These results come from more than one kind of device." end
  local device = results.distinct(result.rows, "device")[1]
  return device == "cpu" and "These are times of the CPU reference. They say nothing about GPU speed." or nil
end

---A line for each failure: the case, the variant and the cause.
---@param result Results
---@return string[]
function tables.failures(result)
  local failures = {}
  for _, row in ipairs(result.rows) do
    local line = row.line
    if not line.ok then
      failures[#failures + 1] = results.label(result, row) .. ": " .. (line.error or "failed"):match "^[^\n]*"
    end
  end
  return failures
end

---@param result Results
---@return string
function tables.terminal(result) return grid.printable(title(result)) .. "\n" .. grid.format(tables.cells(result)) end

---@param result Results
---@return string
local function terminal_section(result)
  local lines = { tables.terminal(result) }
  for _, failure in ipairs(tables.failures(result)) do lines[#lines + 1] = "FAILED " .. grid.printable(failure) end
  lines[#lines + 1] = grid.printable(tables.provenance(result))
  lines[#lines + 1] = tables.caution(result)
  return table.concat(lines, "\n")
end

local ENTITIES = { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;" }

---An underscore inside a word is left alone, since it has no meaning there.
---@param text string
---@return string
local function markdown_text(text)
  text = grid.printable(text):gsub("[\\`*%[%]|~$#]", "\\%0"):gsub("[<>&]", ENTITIES)
  return (text:gsub("()_", function(at) return at > 1 and text:find("^%w_%w", at - 1) and "_" or "\\_" end))
end

---@param result Results
---@return string
local function markdown_section(result)
  local header, rows = tables.cells(result)
  local function line_of(cells)
    local texts = {}
    for j = 1, #header do texts[j] = markdown_text(cells[j]) end
    return "| " .. table.concat(texts, " | ") .. " |"
  end
  local lines = { "## " .. markdown_text(title(result)), "", line_of(header), ("| --- "):rep(#header) .. "|" }
  for _, row in ipairs(rows) do lines[#lines + 1] = line_of(row) end
  for i, failure in ipairs(tables.failures(result)) do
    lines[#lines + 1] = (i == 1 and "\n" or "") .. "- FAILED " .. markdown_text(failure)
  end
  lines[#lines + 1] = "\n" .. markdown_text(tables.provenance(result))
  lines[#lines + 1] = tables.caution(result)
  return table.concat(lines, "\n")
end

local CSV_FIELDS = {
  "variant", "ok", "us", "noise", "tflops", "gbps", "speedup", "backend", "config", "device", "driver", "build", "seed",
  "time", "error",
}

---Text that a spreadsheet would take for a formula gets a leading apostrophe.
---@param value any
---@return string
local function csv_cell(value)
  local text = values.show(value)
  if type(value) == "number" then return text end
  if text:find "^%s*[=+@-]" or text:find "^[\t\r]" then text = "'" .. text end
  return text:find '[,";\t\r\n]' and '"' .. text:gsub('"', '""') .. '"' or text
end

---@param all Results[]
---@return string[]
local function parameter_names(all)
  local seen = {}
  for _, result in ipairs(all) do
    for _, name in ipairs(result.varying) do seen[name] = true end
    for _, name in ipairs(result.fixed) do seen[name] = true end
  end
  return json.sorted_keys(seen)
end

---@param parameters string[]
---@param metrics string[]
---@return string
local function csv_header(parameters, metrics)
  local header, taken = { "experiment" }, { experiment = true }
  for _, field in ipairs(CSV_FIELDS) do taken[field] = true end
  for _, name in ipairs(parameters) do header[#header + 1] = csv_cell(taken[name] and "params." .. name or name) end
  for _, field in ipairs(CSV_FIELDS) do header[#header + 1] = field end
  for _, name in ipairs(parameters) do taken[name] = true end
  for _, name in ipairs(metrics) do header[#header + 1] = csv_cell(measures.qualified(name, taken)) end
  return table.concat(header, ",")
end

---One table for all the experiments, with every digit of each number.
---@param all Results[]
---@return string
local function csv(all)
  local parameters, metrics = parameter_names(all), measures.metric_names(all)
  local lines = { csv_header(parameters, metrics) }
  for _, result in ipairs(all) do
    for _, row in ipairs(result.rows) do
      local cells = { csv_cell(result.name) }
      for _, name in ipairs(parameters) do cells[#cells + 1] = csv_cell(row.params[name]) end
      for _, field in ipairs(CSV_FIELDS) do cells[#cells + 1] = csv_cell(row[field] or row.line[field]) end
      for _, name in ipairs(metrics) do cells[#cells + 1] = csv_cell(measures.metric(row, name)) end
      lines[#lines + 1] = table.concat(cells, ",")
    end
  end
  return table.concat(lines, "\n")
end

---@param section fun(result: Results): string
---@return fun(all: Results[]): string
local function in_sections(section)
  return function(all)
    local sections = {}
    for i, result in ipairs(all) do sections[i] = section(result) end
    return table.concat(sections, "\n\n")
  end
end

---What `tilua report --format` offers.
---@type table<string, fun(all: Results[]): string>
tables.formats = { table = in_sections(terminal_section), markdown = in_sections(markdown_section), csv = csv }

return tables

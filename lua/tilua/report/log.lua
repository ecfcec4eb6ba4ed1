-- The log: JSON Lines, one line for each case and variant. docs/logs.md lists the fields.
local as_text = require "tilua.base.as_text"
local json = require "tilua.base.json"
local lines = require "tilua.base.lines"
local native = require "tilua.base.native"

---@class Line
---@field format integer
---@field experiment string
---@field params table<string, any>
---@field variant string
---@field ok boolean
---@field us? number
---@field samples number[]
---@field error? string
---@field case? string the sweep's settings: what --resume looks for, before `case` has added to the parameters
---@field variants? string[] all the variants that this case logged
---@field baseline? string the variant that this one is measured against
---@field backend? string
---@field config? table
---@field device? string
---@field driver? string
---@field build? string
---@field seed? integer
---@field script? string a hash
---@field tune? boolean
---@field quick? boolean
---@field args? table<string, any> the T.arg values that were given
---@field arg_words? table<string, string> what the command line had for each T.arg that was read, or ""
---@field time? string
---@field noise? number
---@field flops? number
---@field bytes? number
---@field tflops? number
---@field gbps? number
---@field roofline? number
---@field peak_tflops? number
---@field peak_gbps? number
---@field clock_mhz? number
---@field throttled? string
---@field metrics? table<string, number>
---@field layouts? Picture[]

local log = {}

log.FORMAT = 1

---The variant of a line that says a case raised before it had any variants.
log.SETUP = "(setup)"

local MAX_LINE_BYTES, HEAD_BYTES = 2 ^ 22, 2 ^ 16

local ALWAYS_WRITTEN = {
  "format", "experiment", "params", "variant", "ok", "us", "backend", "config", "device", "driver", "build", "seed",
  "time", "samples",
}
local REQUIRED = { format = "number", experiment = "string", params = "table", variant = "string", ok = "boolean" }
local OPTIONAL = {
  string = { "error", "case", "baseline", "backend", "device", "driver", "build", "script", "time", "throttled" },
  table = { "samples", "variants", "config", "layouts" },
  number = { "seed" },
  boolean = { "tune", "quick" },
}
local OBJECTS = { "args", "arg_words", "metrics" }
local NOT_FINITE = { nan = 0 / 0, inf = math.huge, ["-inf"] = -math.huge }
local POSITIVE = {
  "us", "noise", "flops", "bytes", "tflops", "gbps", "roofline", "peak_tflops", "peak_gbps", "clock_mhz",
}

---What the start of a file holds: nothing (as for a file that is absent, or a device), JSON objects, or other text.
---@param path string
---@return "nothing"|"objects"|"other"
local function contents(path)
  local file = io.open(path, "rb")
  if not file then return "nothing" end
  local head = (file:seek "end" or 0) > 0 and file:seek "set" and file:read(HEAD_BYTES) or ""
  file:close()
  head = head:gsub("^" .. lines.BOM, ""):gsub("%z", "\n")
  if not head:find "%S" then return "nothing" end
  return (head:find "^%s*{" or head:find '\n[ \t]*{%s*"format"') and "objects" or "other"
end

---@param path string
---@return boolean
function log.holds_results(path) return contents(path) == "objects" end

---Makes sure that the log can be appended to, before any time is spent on results.
---@param path string
function log.prepare(path)
  native.check(native.C.tl_append(path, "", 0), "log")
  if contents(path) == "other" then error(("log: %s exists and is not a log; name another file"):format(path), 0) end
end

---Appends lines in one write.
---@param path string
---@param results Line[]
function log.append(path, results)
  local texts = {}
  for i, line in ipairs(results) do
    local samples = line.samples
    if #samples == 0 then line.samples = json.empty_list end
    texts[i], line.samples = json.encode(line, ALWAYS_WRITTEN) .. "\n", samples
  end
  local text = table.concat(texts)
  native.check(native.C.tl_append(path, text, #text), "log")
end

---@param x any
---@return boolean
local function is_positive(x) return type(x) == "number" and x > 0 and x < math.huge end

---@param x any
---@return boolean
local function is_object(x)
  if type(x) ~= "table" then return false end
  for name in pairs(x) do
    if type(name) ~= "string" then return false end
  end
  return true
end

---Clears the fields of the wrong type, so that nothing further on need doubt one.
---@param line table
local function clean(line)
  for kind, names in pairs(OPTIONAL) do
    for _, name in ipairs(names) do
      if type(line[name]) ~= kind then line[name] = nil end
    end
  end
  for _, name in ipairs(OBJECTS) do
    if not is_object(line[name]) then line[name] = nil end
  end
  for name, value in pairs(line.metrics or {}) do
    line.metrics[name] = type(value) == "number" and value or NOT_FINITE[value]
  end
  for _, name in ipairs(POSITIVE) do
    if not (line.ok and is_positive(line[name])) then line[name] = nil end
  end
  local samples = line.samples or {}
  line.samples = samples
  for i = 1, #samples do
    if not is_positive(samples[i]) then line.samples = {} end
  end
end

---@param text string
---@return Line?
local function parse(text)
  local line = #text <= MAX_LINE_BYTES and json.decode(as_text(text)) -- 0.1.0 logged any bytes as they were
  if type(line) ~= "table" then return nil end
  if type(line.format) == "number" and line.format > log.FORMAT then return line end
  for name, kind in pairs(REQUIRED) do
    if type(line[name]) ~= kind then return nil end
  end
  if line.format ~= log.FORMAT or not is_object(line.params) then return nil end
  clean(line)
  return line
end

---Calls visit with each sound line of a log, and skips the others.
---@param path string
---@param visit fun(line: Line)
---@return integer[]? damaged the numbers of the lines skipped, or nil if the file cannot be read
---@return string? problem
function log.each(path, visit)
  local file, why = io.open(path, "rb")
  if not file then return nil, "cannot read " .. why end
  local damaged, reader, problem = {}, lines.reader(file, MAX_LINE_BYTES), nil
  for text in reader.next do
    local line = parse(text)
    if not line then
      damaged[#damaged + 1] = reader.number
    elseif line.format > log.FORMAT then
      problem = ("line %d has format %s, and this tilua reads format %d"):format(reader.number, line.format, log.FORMAT)
      break
    else
      visit(line)
    end
  end
  file:close()
  problem = problem or reader.problem
  if problem then return nil, ("cannot read %s: %s"):format(path, problem) end
  return damaged
end

return log

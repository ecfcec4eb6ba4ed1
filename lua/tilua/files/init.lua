-- T.load, T.save and T.contents. The extension names the format, and each format is a module of this folder.
local device = require "tilua.tensor.device"
local draft = require "tilua.files.draft"
local dtype = require "tilua.tensor.dtype"
local errors = require "tilua.base.errors"
local host = require "tilua.tensor.host"
local options = require "tilua.base.options"
local source = require "tilua.files.source"

---@alias Summary { shape: integer[], dtype: string }
---@alias Place fun(t: Tensor): Tensor makes what was read contiguous, and of the dtype and device asked for

---@class Format
---@field options table<string, boolean> those of T.load that only this format takes
---@field contents fun(from: InputFile): table
---@field load fun(from: InputFile, o: table, place: Place): any
---@field writer? fun(x: any): fun(write: Write) vets x, before the file is touched

local files = {}

local EXTENSIONS = { npy = true, npz = true, safetensors = true, mtx = true }

local read_options = options.reader("load", { "dtype", "device", "name", "names", "layout", "fp8" })

---@param op string
---@param path any
---@return Format
local function format_of(op, path)
  local name = source.expect_path(op, path):lower()
  if name:find "%.safetensors%.index%.[%w.]*json$" then return require "tilua.files.shards" end
  local extension = name:match "%.(%w+)$"
  if not EXTENSIONS[extension] then
    errors.raise("%s: %s: the name must end in .npy, .safetensors or .mtx, or in .npz or .safetensors.index.json%s", op,
      path, extension == "gz" and "; unpack it with gunzip" or "")
  end
  return require("tilua.files." .. extension)
end

---@param given any a table, or the name of a dtype or a device
---@param format Format
---@param path string
---@return table
local function parse_options(given, format, path)
  if type(given) == "string" then given = device.code[given] and { device = given } or { dtype = given } end
  local o = read_options(given)
  for name in pairs(o) do
    if name ~= "dtype" and name ~= "device" and not format.options[name] then
      errors.raise("load: %s: the option %s does not apply to this format", path, name)
    end
  end
  options.choice("load", "dtype, which converts floats only,", o.dtype, dtype.WIDE_FLOATS)
  options.typed("load", "fp8", o.fp8, "boolean")
  return o
end

---@param path string
---@param given? Dtype|Device|table
---@return any loaded a tensor, a sparse tensor, or tensors by name
function files.load(path, given)
  local format = format_of("load", path)
  local o = parse_options(given, format, path)
  local where = device.parse("load", o.device) or device.default()
  local function place(t)
    local converts = dtype.is_float[t.dtype] and not dtype.is_fp8[t.dtype]
    return host.move(host.move(t, where), where, converts and o.dtype or nil)
  end
  host.announce("load", "write")
  return source.with("load", path, function(from) return format.load(from, o, place) end)
end

---@param path string
---@return Summary|table<string, Summary>
function files.contents(path) return source.with("contents", path, format_of("contents", path).contents) end

---@param path string
---@param x Tensor|table<string, Tensor>
---@param extra nil
function files.save(path, x, extra)
  local writer = format_of("save", path).writer
  if not writer then
    return errors.raise("save: %s: this format can only be loaded; save as .npy or .safetensors", path)
  end
  if extra ~= nil then errors.raise("save: takes no options, got %s; convert with t:to", errors.describe(extra)) end
  local fill = writer(x)
  host.announce("save", "read")
  draft("save", path, fill)
end

return files

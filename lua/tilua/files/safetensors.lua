-- .safetensors: the header's length, a JSON object that says where each tensor lies, and the elements.
local ffi = require "ffi"
local as_text = require "tilua.base.as_text"
local dtype = require "tilua.tensor.dtype"
local elements = require "tilua.files.elements"
local errors = require "tilua.base.errors"
local json = require "tilua.base.json"
local named = require "tilua.files.named"
local shape = require "tilua.tensor.shape"
local source = require "tilua.files.source"
local tensor = require "tilua.tensor"

local safetensors = { options = { name = true, names = true, fp8 = true } }

local LENGTH_BYTES, MAX_HEADER_BYTES, METADATA = 8, 2 ^ 24, "__metadata__"

---@class Listed a tensor as the header lists it
---@field name string
---@field dtype string
---@field shape any[]
---@field first integer where its bytes start in the file
---@field bytes integer

---@param from InputFile
---@return table header
---@return integer after
local function read_header(from)
  if from.size <= LENGTH_BYTES or not from:text(LENGTH_BYTES, 1, "the header"):find "[{%s]" then
    from:refuse_start "it is not a .safetensors file"
  end
  local length = from:integer(0, LENGTH_BYTES, "the header's length")
  from:expect_bytes(LENGTH_BYTES, length, "the header")
  if length > MAX_HEADER_BYTES then from:refuse("the header has %.0f bytes; the limit is 16 MiB", length) end
  local text = from:text(LENGTH_BYTES, length, "the header")
  local header = text:find "^%s*{" and json.decode(text)
  if not header then from:refuse("the header is not a JSON object, or nests too deep: %s", source.quote(text)) end
  return header, LENGTH_BYTES + length
end

---@param x any
---@return boolean
local function is_offset(x) return type(x) == "number" and x >= 0 and x % 1 == 0 end

---@param from InputFile
---@param name string
---@param entry any
---@param data_start integer
---@return Listed
local function parse_entry(from, name, entry, data_start)
  local range = type(entry) == "table" and entry.data_offsets or {}
  if not (shape.list_length(range) == 2 and is_offset(range[1]) and is_offset(range[2]) and range[1] <= range[2]
      and type(entry.dtype) == "string" and shape.list_length(entry.shape)) then
    from:refuse("the entry %s needs a dtype, a shape, and two data_offsets that do not fall", source.quote(name))
  end
  from:expect_bytes(data_start, range[2], source.quote(name))
  local first, bytes = data_start + range[1], range[2] - range[1]
  return { name = name, dtype = entry.dtype, shape = entry.shape, first = first, bytes = bytes }
end

---The format has the tensors fill the rest of the file. That bounds what a header can make us allocate, and exposes a
---name that is listed twice.
---@param from InputFile
---@param list Listed[] in the order of the file
---@param at integer where the data starts
local function expect_tiling(from, list, at)
  for _, listed in ipairs(list) do
    if listed.first ~= at then
      from:refuse("%s %s", source.quote(listed.name),
        listed.first < at and "overlaps another tensor" or "follows bytes that belong to no tensor")
    end
    at = at + listed.bytes
  end
  if at < from.size then from:refuse("the last %.0f bytes belong to no tensor", from.size - at) end
end

---@param from InputFile
---@return table<string, Listed>
local function read_index(from)
  local header, data_start = read_header(from)
  local index, list = {}, {}
  header[METADATA] = nil
  for name, entry in pairs(header) do
    index[name] = parse_entry(from, name, entry, data_start)
    list[#list + 1] = index[name]
  end
  table.sort(list, function(a, b) return a.first < b.first or a.first == b.first and a.bytes < b.bytes end)
  expect_tiling(from, list, data_start)
  return index
end

---@param from InputFile
---@param listed Listed
---@param keeps_fp8? boolean
---@return Stored
local function as_stored(from, listed, keeps_fp8)
  local name, kind = source.quote(listed.name), elements.TYPES[listed.dtype]
  if not kind then
    from:refuse("%s has the dtype %s, which cannot be loaded; pick other tensors with `name` or `names`", name,
      source.quote(listed.dtype))
  end
  local dims = shape.parse(from.label .. ": " .. name, listed.shape)
  if shape.count(dims) * kind.size ~= listed.bytes then
    from:refuse("%s has the shape %s in %s, which takes %.0f bytes, but its data_offsets span %.0f", name,
      shape.format(dims), listed.dtype, shape.count(dims) * kind.size, listed.bytes)
  end
  return { type = keeps_fp8 and kind.as_it_is or kind, dims = dims, offset = listed.first }
end

---@param from InputFile
---@return table<string, Summary>
function safetensors.contents(from)
  local summaries = {}
  for name, listed in pairs(read_index(from)) do
    local kind = elements.TYPES[listed.dtype]
    summaries[name] = { shape = listed.shape, dtype = kind and kind.dtype or listed.dtype }
  end
  return summaries
end

---@param from InputFile
---@param o { name: string?, names: string[]?, fp8: boolean? }
---@param place Place
---@return Tensor|table<string, Tensor>
function safetensors.load(from, o, place)
  local wanted, tensors = {}, {}
  for name, listed in pairs(named.pick(from, read_index(from), o)) do wanted[name] = as_stored(from, listed, o.fp8) end
  for name, stored in pairs(wanted) do tensors[name] = place(elements.read(from, stored)) end
  return named.result(tensors, o)
end

---The names in the order of saving: the widest dtypes first, which aligns every tensor.
---@param tensors any
---@return string[]
local function saving_order(tensors)
  if errors.describe(tensors) ~= "a table" then
    errors.raise("save: a .safetensors file holds tensors by name, as in { weight = w }; got %s",
      errors.describe(tensors))
  end
  local names, widths = {}, {}
  for name, t in pairs(tensors) do
    if type(name) ~= "string" or name == METADATA or as_text(name) ~= name then
      errors.raise("save: %s cannot name a tensor; use UTF-8 text other than %q", errors.describe(name), METADATA)
    end
    names[#names + 1], widths[name] = name, dtype.size[tensor.expect("save", source.quote(name), t).dtype]
  end
  table.sort(names, function(a, b) return widths[a] > widths[b] or widths[a] == widths[b] and a < b end)
  return names
end

---@param tensors any
---@return fun(write: Write)
function safetensors.writer(tensors)
  local names, header, at = saving_order(tensors), {}, 0
  for _, name in ipairs(names) do
    local t = tensors[name]
    local range, dims = { at, at + tensor.bytes(t) }, #t.dims > 0 and t.dims or json.empty_list
    local stored_as = (dtype.is_fp8[t.dtype] and "F8_" or "") .. t.dtype:upper()
    header[name], at = { dtype = stored_as, shape = dims, data_offsets = range }, range[2]
  end
  local text = json.encode(header)
  text = text .. (" "):rep(-#text % LENGTH_BYTES)
  if #text > MAX_HEADER_BYTES then errors.raise("save: the header needs %.0f bytes; the limit is 16 MiB", #text) end
  return function(write)
    write(ffi.new("uint64_t[1]", #text), LENGTH_BYTES)
    write(text)
    for _, name in ipairs(names) do elements.write(write, tensors[name]) end
  end
end

return safetensors

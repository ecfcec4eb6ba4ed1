-- NumPy's .npy: a magic string, a version, the header's length, a Python dict, and the elements.
local dtype = require "tilua.tensor.dtype"
local elements = require "tilua.files.elements"
local shape = require "tilua.tensor.shape"
local source = require "tilua.files.source"
local tensor = require "tilua.tensor"

local npy = { options = {} }

local MAGIC, ALIGNMENT, MAX_HEADER_BYTES = "\147NUMPY", 64, 2 ^ 20
local LENGTH_BYTES = { 2, 4, 4 } -- by major version

---The Python literals that a header's values can be: a string, a word, a tuple and a list.
local VALUES = { "^'([^']*)'()", '^"([^"]*)"()', "^(%a+)()", "^(%b())()", "^(%b[])()" }

---@param text string
---@param at integer
---@return string? value
---@return integer after
local function literal(text, at)
  for _, pattern in ipairs(VALUES) do
    local value, after = text:match(pattern, at)
    if value then return value, after end
  end
  return nil, at
end

---The text of each value of a dict, by key.
---@param text string
---@return table<string, string>?
local function parse_dict(text)
  local dict, at = {}, text:match "^%s*{%s*()"
  while at and not text:find("^}", at) do
    local key, after_key = literal(text, at)
    at = key and text:match("^%s*:%s*()", after_key)
    if not (key and at) then return nil end
    dict[key], at = literal(text, at)
    at = dict[key] and text:match("^%s*,?%s*()", at)
  end
  return at and dict
end

---@param from InputFile
---@param text string such as "(2, 3)"; Python 2 wrote "(2L, 3L)"
---@return integer[]
local function parse_dims(from, text)
  local sizes, at = {}, text:match "^%(%s*()"
  while at and at < #text do
    sizes[#sizes + 1], at = text:match("^(%d+)L?%s*%f[,)],?%s*()", at)
  end
  if not at then from:refuse("the shape is %s, not a tuple of sizes", source.quote(text)) end
  for axis, digits in ipairs(sizes) do sizes[axis] = tonumber(digits) or math.huge end
  return shape.parse(from.label, sizes)
end

---@param descr string such as "<f4"
---@return ElementType?
local function known_type(descr)
  local letter, size = descr:match "^[<>|=]?([biuf])([1248])$"
  return letter and elements.TYPES[letter .. size == "b1" and "BOOL" or letter:upper() .. 8 * size]
end

---@param from InputFile
---@param descr string
---@return ElementType
local function parse_type(from, descr)
  local kind = known_type(descr)
  if kind then return kind end
  local is_opaque = descr:find "^.?V2$"
  return from:refuse("the dtype is %s; %s", source.quote(descr), is_opaque
    and "if that is bfloat16, which .npy cannot name, save it as float32 or in a .safetensors file"
    or "only booleans, integers and floats of up to 64 bits can be loaded") --[[@as any]]
end

---@param from InputFile
---@return string text
---@return integer after
local function read_header_text(from)
  if from:text(0, math.min(#MAGIC, from.size), "the start") ~= MAGIC then from:refuse_start "it is not a .npy file" end
  local major, minor = from:text(#MAGIC, 2, "the version"):byte(1, 2)
  local width = LENGTH_BYTES[major]
  if not width then from:refuse("its version is %d.%d; 1.0 to 3.0 can be read", major, minor) end
  local start, length = #MAGIC + 2 + width, from:integer(#MAGIC + 2, width, "the header's length")
  from:expect_bytes(start, length, "the header")
  if length > MAX_HEADER_BYTES then from:refuse("the header has %.0f bytes; the limit is 1 MiB", length) end
  return from:text(start, length, "the header"), start + length
end

---@param from InputFile
---@return table<string, string> dict
---@return integer after
local function read_dict(from)
  local text, offset = read_header_text(from)
  local dict = parse_dict(text) or {}
  if not (dict.descr and dict.shape and (dict.fortran_order == "True" or dict.fortran_order == "False")) then
    from:refuse("the header is not a dict of descr, fortran_order and shape: %s", source.quote(text))
  end
  return dict, offset
end

---@param from InputFile
---@param dict table<string, string>
---@param offset integer
---@return Stored stored
---@return boolean is_fortran
local function parse_header(from, dict, offset)
  local kind, dims = parse_type(from, dict.descr), parse_dims(from, dict.shape)
  from:expect_bytes(offset, shape.count(dims) * kind.size, "the shape " .. shape.format(dims))
  return { type = kind, dims = dims, offset = offset, big_endian = dict.descr:find "^>" ~= nil },
    dict.fortran_order == "True"
end

---@param from InputFile
---@return Summary
function npy.contents(from)
  local stored = parse_header(from, read_dict(from))
  return { shape = stored.dims, dtype = stored.type.dtype }
end

---As `contents`, but a dtype that cannot be loaded is given as the file names it.
---@param from InputFile
---@return Summary
function npy.summary(from)
  local dict = read_dict(from)
  local kind = known_type(dict.descr)
  return { shape = parse_dims(from, dict.shape), dtype = kind and kind.dtype or dict.descr }
end

---@param from InputFile
---@param _ table
---@param place Place
---@return Tensor
function npy.load(from, _, place)
  local stored, is_fortran = parse_header(from, read_dict(from))
  local t, pitches, pitch = elements.read(from, stored), {}, 1
  if not is_fortran then return place(t) end
  for axis, size in ipairs(t.dims) do pitches[axis], pitch = pitch, pitch * size end
  return place(tensor.view(t, t.dims, tensor.count(t) > 0 and pitches or t.pitches))
end

---@param x any
---@return fun(write: Write)
function npy.writer(x)
  local is_foreign = tensor.expect("save", "what a .npy file holds", x).dtype == "bf16" or dtype.is_fp8[x.dtype]
  local element = is_foreign and "f32" or x.dtype
  local dict = ("{'descr': '<%s%d', 'fortran_order': False, 'shape': %s, }"):format(element:sub(1, 1),
    element:sub(2) / 8, (shape.format(x.dims):gsub("^%((%d+)%)$", "(%1,)")))
  local header = dict .. (" "):rep(-(#MAGIC + 4 + #dict + 1) % ALIGNMENT) .. "\n"
  return function(write)
    write(MAGIC .. string.char(1, 0, #header % 256, math.floor(#header / 256)) .. header)
    elements.write(write, x, element)
  end
end

return npy

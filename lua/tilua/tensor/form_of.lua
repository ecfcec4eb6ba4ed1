-- All that a tl_tensor says but where it lies, as Lua values. Results of one form share it, which spares the collector,
-- and keeps loops out of the JIT compiler's trace of an op.
local device = require "tilua.tensor.device"
local dtype = require "tilua.tensor.dtype"
local ffi = require "ffi"
local shape = require "tilua.tensor.shape"

---It never changes.
---@class Form
---@field dims integer[]
---@field pitches integer[]
---@field offset integer in elements, from the start of a storage
---@field dtype Dtype
---@field device Device

---@class SharedForm: Form
---@field bytes integer of its elements
---@field described any a dense tl_tensor with no data

local View = ffi.typeof "tl_tensor"
local FIRST_BYTE = ffi.offsetof("tl_tensor", "dtype")
local BYTES, byte_pointer = ffi.offsetof("tl_tensor", "layout") - FIRST_BYTE, ffi.typeof "char*"

---By those bytes of the tl_tensor.
---@type table<string, SharedForm>
local recent = setmetatable({}, { __mode = "v" })

---@param described any a tl_tensor
---@param key string
---@return SharedForm
local function read(described, key)
  local dims, pitches, element = {}, {}, dtype.name_of(described.dtype)
  for axis = 1, described.rank do
    dims[axis], pitches[axis] = tonumber(described.shape[axis - 1]), tonumber(described.strides[axis - 1])
  end
  local dense = View() --[[@as any]]
  ffi.copy(ffi.cast(byte_pointer, dense) + FIRST_BYTE, key, BYTES)
  dense.transposed = false
  local form = { dims = dims, pitches = pitches, offset = 0, dtype = element,
    device = device.name_of(described.device), bytes = shape.count(dims) * dtype.size[element], described = dense }
  recent[key] = form
  return form
end

---@param described any a tl_tensor
---@return SharedForm
return function(described)
  local key = ffi.string(ffi.cast(byte_pointer, described) + FIRST_BYTE, BYTES)
  return recent[key] or read(described, key)
end

-- Tensors as ops see them: a storage, and the shape, strides and offset of a view into it. Nothing here validates
-- shapes or launches work. The methods that users call live in other modules.
local ffi = require "ffi"
local device = require "tilua.tensor.device"
local dtype = require "tilua.tensor.dtype"
local errors = require "tilua.base.errors"
local form_of = require "tilua.tensor.form_of"
local shape = require "tilua.tensor.shape"
local storage = require "tilua.tensor.storage"

---Its fields lie behind other names, for the reason that sealed.lua gives. Only `free` changes any.
---@class Tensor
---@field dims integer[] the shape; never changed
---@field pitches integer[] the strides, in elements; never changed
---@field offset integer in elements
---@field dtype Dtype
---@field device Device
---@field storage Storage
---@field freed? boolean
---@field shape integer[] the user's copy of dims
---@field strides integer[] the user's copy of pitches
---@field [string] any methods

local tensor = {}

local C = require("tilua.base.native").C
local View, VIEW_BYTES = ffi.typeof "tl_tensor", assert(ffi.sizeof "tl_tensor")
local void_pointer, uintptr = ffi.typeof "void*", ffi.typeof "uintptr_t"

---@type table<string, function>
local methods = {}

local Tensor = { __name = "tensor" }

---Where init.lua adds the methods and operators that other modules define, and help() finds them.
tensor.methods, tensor.metatable = methods, Tensor

---The fields that cannot be assigned, and what to do instead.
local HINTS = {
  shape = "t:reshape", strides = "t:reshape", dims = "t:reshape", pitches = "t:reshape", offset = "t:slice",
  dtype = "t:to", device = "t:to", storage = "t:copy", freed = "t:free",
}

local IN_FORM = { dims = true, pitches = true, offset = true, dtype = true, device = true }

function Tensor.__index(t, key)
  if IN_FORM[key] then return t.__form[key] end
  if key == "storage" then return t.__storage end
  if key == "freed" then return t.__freed or nil end
  if key == "shape" then return shape.for_user(t.dims) end
  if key == "strides" then return shape.for_user(t.pitches) end
  if type(key) == "number" then errors.raise("a tensor cannot be indexed with [%s]; use t:get or t:slice", key) end
  return methods[key]
end

function Tensor.__newindex(t, key, value)
  if type(key) == "number" then errors.raise("a tensor cannot be indexed with [%s]; use t:set or t:copy", key) end
  if HINTS[key] then errors.raise("a tensor's %s cannot be assigned; use %s", key, HINTS[key]) end
  rawset(t, key, value)
end

---@param x any
---@return boolean
function tensor.is(x) return getmetatable(x) == Tensor end

---Returns x if it is a tensor that has not been freed.
---@param op string
---@param name string
---@param x any
---@return Tensor
function tensor.expect(op, name, x)
  if getmetatable(x) ~= Tensor then errors.raise("%s: %s must be a tensor, got %s", op, name, errors.describe(x)) end
  if x.__freed then errors.raise("%s: %s has been freed", op, name) end
  return x
end

---Each op makes tensors, and what they cost the collector is much of its time on the host. So one is a single table.
---@param form Form
---@param memory Storage
---@return Tensor
local function new(form, memory)
  return setmetatable({ __form = form, __storage = memory, __view = false, __freed = false }, Tensor)
end

---Uninitialised and contiguous.
---@param dims integer[]
---@param element Dtype
---@param where Device
---@return Tensor
function tensor.allocate(dims, element, where)
  local form = { dims = dims, pitches = shape.contiguous_pitches(dims), offset = 0, dtype = element, device = where }
  return new(form, storage.allocate(shape.count(dims) * dtype.size[element], where))
end

---@param described any a contiguous tl_tensor
---@return Tensor uninitialised
function tensor.allocate_as(described)
  local form = form_of(described)
  return new(form, storage.allocate(form.bytes, form.device))
end

---Another view of t's storage. `offset` counts from the start of the storage.
---@param t Tensor
---@param dims integer[]
---@param pitches integer[]
---@param offset? integer default: t's
---@return Tensor
function tensor.view(t, dims, pitches, offset)
  local memory = t.storage
  memory.users = memory.users + 1
  local form = { dims = dims, pitches = pitches, offset = offset or t.offset, dtype = t.dtype, device = t.device }
  return new(form, memory)
end

---Gives up a new view's share of the memory, so that freeing the other tensor of the two releases it at once. One of
---them must stay inside the op that made the view.
---@param view Tensor
---@return Tensor view
function tensor.borrowed(view)
  storage.leave(view.storage)
  return view
end

---@param t Tensor
local function let_go(t)
  local memory = t.__storage
  t.__storage = storage.gone(memory)
  storage.leave(memory)
end

---Ends this tensor. Its memory goes when no other view needs it.
---@param t Tensor
function methods.free(t)
  if tensor.is(t) and t.freed then return end
  tensor.expect("free", "self", t).__freed = true
  storage.when_unpinned(t.storage, let_go, t)
end

---The first element. The pointer does not keep the tensor alive.
---@param t Tensor
---@return ffi.cdata*
function tensor.pointer(t)
  local form = t.__form
  return ffi.cast(void_pointer, storage.data(t.__storage) + form.offset * dtype.size[form.dtype])
end

---@param t Tensor
---@return integer
function tensor.address(t) return tonumber(ffi.cast(uintptr, tensor.pointer(t))) --[[@as integer]] end

---@param view any a tl_tensor
---@param form Form
local function write_form(view, form)
  local dims, pitches = form.dims, form.pitches
  view.dtype, view.device, view.rank = dtype.code[form.dtype], device.code[form.device], #dims
  for axis = 1, #dims do view.shape[axis - 1], view.strides[axis - 1] = dims[axis], pitches[axis] end
end

---@param t Tensor
---@return any view a new tl_tensor
local function describe(t)
  local form, view = t.__form, View() --[[@as any]]
  if form.described then ffi.copy(view, form.described, VIEW_BYTES) else write_form(view, form) end
  view.data = tensor.pointer(t)
  return view
end

---@param t Tensor
---@return any view its own tl_tensor, which lasts as long as it does and must not be changed
function tensor.c_view(t)
  storage.data(t.__storage) -- raises if the memory is gone
  t.__view = t.__view or describe(t)
  return t.__view
end

---Notes that t has been written to.
---@param t Tensor
function tensor.touch(t) t.storage.version = t.storage.version + 1 end

---@param t Tensor
---@return integer
function tensor.count(t) return shape.count(t.dims) end

---The bytes of t's elements, without any gaps between them.
---@param t Tensor
---@return integer
function tensor.bytes(t) return shape.count(t.dims) * dtype.size[t.dtype] end

---A tl_tensor that says where t lies, though its memory may be gone.
---@param t Tensor
---@return any
local function placed(t) return t.__view or tensor.c_view(t) end

---Whether the elements lie in row-major order with no gaps.
---@param t Tensor
---@return boolean
function tensor.is_contiguous(t) return C.tl_is_contiguous(placed(t)) end

---Whether a and b may share an element.
---@param a Tensor
---@param b Tensor
---@return boolean
function tensor.overlaps(a, b) return a.storage == b.storage and C.tl_overlaps(placed(a), placed(b)) end

---Whether a and b are the same elements in the same order.
---@param a Tensor
---@param b Tensor
---@return boolean
function tensor.same(a, b) return a.storage == b.storage and C.tl_same(placed(a), placed(b)) end

return tensor

-- The elements of binary files. A type that tensors lack is widened to one that holds every value of it.
local ffi = require "ffi"
local host = require "tilua.tensor.host"
local shape = require "tilua.tensor.shape"
local native = require "tilua.base.native"
local tensor = require "tilua.tensor"

---@class ElementType
---@field size integer bytes, in the file
---@field dtype Dtype of the tensor
---@field as_it_is? ElementType for FP8, which is widened unless it is asked for
---@field widen? fun(from: InputFile, to: any, raw: any, count: integer) fills the tensor's memory from the file's bytes

---A tensor in a file.
---@class Stored
---@field type ElementType
---@field dims integer[]
---@field offset integer
---@field big_endian? boolean

local elements = {}

---@param stored string a C type
---@param wide string
local function convert(stored, wide)
  local stored_pointer, wide_pointer = ffi.typeof(stored .. "*"), ffi.typeof(wide .. "*")
  return function(_, to, raw, count)
    to, raw = ffi.cast(wide_pointer, to), ffi.cast(stored_pointer, raw)
    for i = 0, count - 1 do to[i] = raw[i] end
  end
end

---@param from InputFile
local function fit_u64(from, to, raw, count)
  local words = ffi.cast("int32_t*", raw)
  for i = 0, count - 1 do
    if words[2 * i + 1] < 0 then from:refuse("element %.0f is 2^63 or more, which i64 cannot hold", i) end
  end
  ffi.copy(to, raw, 8 * count)
end

---@param narrow Dtype
local function widen_f8(narrow)
  return function(_, to, raw, count)
    local codes = tensor.allocate({ 256 }, narrow, "cpu")
    for code = 0, 255 do ffi.cast("uint8_t*", tensor.pointer(codes))[code] = code end
    local lookup = host.move(codes, "cpu", "bf16")
    local bits = ffi.cast("uint16_t*", tensor.pointer(lookup))
    to, raw = ffi.cast("uint16_t*", to), ffi.cast("uint8_t*", raw)
    for i = 0, count - 1 do to[i] = bits[raw[i]] end
    lookup:free()
  end
end

---E8M0 is an f32's exponent alone, but that its 0 means 2^-127 and its 255 NaN: each takes the top bit of the fraction.
local function widen_e8m0(_, to, raw, count)
  to, raw = ffi.cast("uint32_t*", to), ffi.cast("uint8_t*", raw)
  for i = 0, count - 1 do to[i] = raw[i] * 2 ^ 23 + (raw[i] % 255 == 0 and 2 ^ 22 or 0) end
end

---By their names in .safetensors, which for those that tensors have are the dtypes' in capitals.
---@type table<string, ElementType>
elements.TYPES = {
  BF16 = { size = 2, dtype = "bf16" },
  F16 = { size = 2, dtype = "f16" },
  F32 = { size = 4, dtype = "f32" },
  F64 = { size = 8, dtype = "f64" },
  I32 = { size = 4, dtype = "i32" },
  I64 = { size = 8, dtype = "i64" },
  BOOL = { size = 1, dtype = "i32", widen = convert("uint8_t", "int32_t") },
  I8 = { size = 1, dtype = "i32", widen = convert("int8_t", "int32_t") },
  U8 = { size = 1, dtype = "i32", widen = convert("uint8_t", "int32_t") },
  I16 = { size = 2, dtype = "i32", widen = convert("int16_t", "int32_t") },
  U16 = { size = 2, dtype = "i32", widen = convert("uint16_t", "int32_t") },
  U32 = { size = 4, dtype = "i64", widen = convert("uint32_t", "int64_t") },
  U64 = { size = 8, dtype = "i64", widen = fit_u64 },
  F8_E4M3 = { size = 1, dtype = "bf16", widen = widen_f8 "e4m3", as_it_is = { size = 1, dtype = "e4m3" } },
  F8_E5M2 = { size = 1, dtype = "bf16", widen = widen_f8 "e5m2", as_it_is = { size = 1, dtype = "e5m2" } },
  F8_E8M0 = { size = 1, dtype = "f32", widen = widen_e8m0 },
}

---@param pointer any
---@param size integer
---@param count integer
local function reverse_bytes(pointer, size, count)
  local bytes = ffi.cast("uint8_t*", pointer)
  for low = 0, size / 2 - 1 do
    local high = size - 1 - low
    for at = 0, (count - 1) * size, size do bytes[at + low], bytes[at + high] = bytes[at + high], bytes[at + low] end
  end
end

---A contiguous tensor on the CPU. The caller has held the stored tensor to the file's size.
---@param from InputFile
---@param stored Stored
---@return Tensor
function elements.read(from, stored)
  local kind, count = stored.type, shape.count(stored.dims)
  local t = tensor.allocate(stored.dims, kind.dtype, "cpu")
  local raw = kind.widen and tensor.allocate({ math.ceil(count * kind.size / 4) }, "i32", "cpu") or t
  from:read_into(tensor.pointer(raw), stored.offset, count * kind.size)
  if stored.big_endian then reverse_bytes(tensor.pointer(raw), kind.size, count) end
  if kind.widen then
    kind.widen(from, tensor.pointer(t), tensor.pointer(raw), count)
    raw:free()
  end
  return t
end

---Writes t's elements in row-major order.
---@param write Write
---@param t Tensor
---@param element? Dtype default: t's
function elements.write(write, t, element)
  local packed = host.move(t, "cpu", element)
  write(tensor.pointer(packed), tensor.bytes(packed))
  native.keep(packed)
end

return elements

-- The element types. "expected" is the checker's own, and users cannot ask for it.
local ffi = require "ffi"
local options = require "tilua.base.options"

local C = require("tilua.base.native").C

---@alias Dtype "bf16"|"f16"|"f32"|"f64"|"i32"|"i64"|"e4m3"|"e5m2"|"expected"

local dtype = {}

dtype.DEFAULT = "bf16"
dtype.WIDE_FLOATS = { "bf16", "f16", "f32", "f64" }

---@type table<string, boolean>
dtype.is_fp8 = { e4m3 = true, e5m2 = true }

---@type string[], table<string, boolean>
dtype.NAMES, dtype.is_float = {}, {}

---The tl_dtype; the bytes; and the bits of a float's significand, the leading one included.
---@type table<string, integer>, table<string, integer>, table<string, integer>
dtype.code, dtype.size, dtype.precision = {}, {}, {}

local names = {}
for code = 0, C.TL_EXPECTED do
  local facts = C.tl_dtypes[code]
  local name = ffi.string(facts.name)
  names[code], dtype.code[name], dtype.size[name] = name, code, facts.bytes
  if code < C.TL_EXPECTED then dtype.NAMES[code + 1] = name end
  if code < C.TL_EXPECTED and facts.digits > 0 then dtype.is_float[name], dtype.precision[name] = true, facts.digits end
end

---@param code any a tl_dtype
---@return Dtype
function dtype.name_of(code) return names[tonumber(code)] end

---Returns `value` if it is nil or names a dtype.
---@param op string
---@param name string
---@param value any
---@return Dtype?
function dtype.parse(op, name, value) return options.choice(op, name, value, dtype.NAMES) end

return dtype

-- The element types. "expected" is the checker's own, and users cannot ask for it.
local errors = require "tilua.errors"
local options = require "tilua.options"

---@alias Dtype "bf16"|"f16"|"f32"|"f64"|"i32"|"i64"|"expected"

local dtype = {}

dtype.NAMES = { "bf16", "f16", "f32", "f64", "i32", "i64" }
dtype.FLOATS = { "bf16", "f16", "f32", "f64" }
dtype.DEFAULT = "bf16"

---@type table<string, integer> bytes
dtype.size = { bf16 = 2, f16 = 2, f32 = 4, f64 = 8, i32 = 4, i64 = 8, expected = 16 }

---@type table<string, integer> the tl_dtype
dtype.code = { bf16 = 0, f16 = 1, f32 = 2, f64 = 3, i32 = 4, i64 = 5, expected = 6 }

---@type table<string, boolean>
dtype.is_float = { bf16 = true, f16 = true, f32 = true, f64 = true }

---@type table<string, integer> the bits of a float's significand, the leading one included
dtype.precision = { bf16 = 8, f16 = 11, f32 = 24, f64 = 53 }

---Returns `value` if it is nil or names a dtype.
---@param op string
---@param name string
---@param value any
---@return Dtype?
function dtype.parse(op, name, value) return options.choice(op, name, value, dtype.NAMES) end

---@param op string
---@param name string
---@param x { dtype: Dtype }
function dtype.expect_float(op, name, x)
  if not dtype.is_float[x.dtype] then errors.raise("%s: %s is %s; it must have a float dtype", op, name, x.dtype) end
end

return dtype

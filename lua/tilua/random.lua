-- Random tensors. A draw is a pure function of a seed and a stream number: stream 0 belongs to draws with a seed of
-- their own, and the others take streams 1, 2, ... of the seed that T.seed set.
local ffi = require "ffi"
local create = require "tilua.tensor.create"
local dispatch = require "tilua.dispatch"
local dtype = require "tilua.dtype"
local errors = require "tilua.errors"
local native = require "tilua.native"
local shape = require "tilua.shape"
local tensor = require "tilua.tensor"

local C = native.C
local Draw, int64 = ffi.typeof "tl_draw", ffi.typeof "int64_t"

local random = {}

local seed, draws = 0, 0

---@param n integer
function random.seed(n) seed, draws = shape.whole("seed", "the seed", n, -2 ^ 53, 2 ^ 53), 0 end

---@param name string
---@param distribution integer the tl_distribution
---@return fun(dims: integer[], o: Creation, low: number, high: number): Tensor
local function define(name, distribution)
  local function launch(call) native.check(C.tl_glue_draw(call.draw, tensor.c_view(call.outputs[1])), name) end
  local op = { name = name, backends = { "portable" }, launch = launch }
  return function(dims, o, low, high)
    local out = tensor.allocate(dims, o.dtype, o.device)
    if not o.seed then draws = draws + 1 end
    local draw = Draw(distribution, int64(o.seed or seed), o.seed and 0 or draws, low, high, o.scale)
    dispatch.run {
      op = op, device = o.device, inputs = {}, outputs = { out }, flops = 0, bytes = tensor.bytes(out), draw = draw,
    }
    return out
  end
end

local normal = define("randn", C.TL_DRAW_NORMAL)
local uniform = define("rand", C.TL_DRAW_UNIFORM)
local integers = define("randint", C.TL_DRAW_INTEGER)

---@param op string
---@param given? CreateOptions
---@return Creation
local function float_options(op, given)
  local o = create.parse(op, given)
  if not dtype.is_float[o.dtype] then
    errors.raise("%s: dtype is %s, not a float; T.randint draws integers", op, o.dtype)
  end
  return o
end

---@param dims integer[]
---@param given? CreateOptions
---@return Tensor
function random.randn(dims, given) return normal(shape.parse("randn", dims), float_options("randn", given), 0, 0) end

---@param dims integer[]
---@param given? CreateOptions
---@return Tensor
function random.rand(dims, given)
  dims = shape.parse("rand", dims)
  local o = float_options("rand", given)
  return uniform(dims, o, 0, 1 - 2 ^ -dtype.precision[o.dtype]) -- or rounding could give 1
end

---@param dims integer[]
---@param low integer
---@param high integer excluded
---@param given? CreateOptions
---@return Tensor
function random.randint(dims, low, high, given)
  dims = shape.parse("randint", dims)
  low = shape.whole("randint", "lo", low, -2 ^ 31, 2 ^ 31 - 1)
  high = shape.whole("randint", "hi, which is excluded,", high, low + 1, 2 ^ 31)
  local o = create.parse("randint", given, "i32")
  if not dtype.is_float[o.dtype] and o.scale % 1 ~= 0 then
    errors.raise("randint: scale is %s, which needs a float dtype", o.scale)
  end
  return integers(dims, o, low, high - 1)
end

return random

-- Random tensors, and T.arange, which the same kernel makes.
-- A draw is a pure function of a seed and a stream number: stream 0 belongs to draws with a seed of their own, and the
-- others take streams 1, 2, ... of the seed that T.seed set.
local create = require "tilua.ops.create"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local request = require "tilua.ops.request"
local shape = require "tilua.tensor.shape"
local tensor = require "tilua.tensor"

local C = require("tilua.base.native").C
local Options = ffi.typeof "tl_random_options"

local random = {}

local seed, draws = 0, 0

---@param n integer
function random.seed(n) seed, draws = shape.whole("seed", "the seed", n, -2 ^ 53, 2 ^ 53), 0 end

---@param op string
---@param dims integer[]
---@param o Creation
---@param low? integer
---@param high? integer
---@return Tensor
local function draw(op, dims, o, low, high)
  local r = request.start(op)
  local c_options = Options(o.seed or seed, o.seed and 0 or draws + 1, r:number("scale", o.scale), low or 0, high or 0)
  local status = C.tl_request_random(r.c, op, r:dense("t", tensor.allocate(dims, o.dtype, o.device)), c_options)
  if status == 0 and not o.seed then draws = draws + 1 end
  return r:serve(status)
end

---@param dims integer[]
---@param given? CreateOptions
---@return Tensor
function random.randn(dims, given) return draw("randn", shape.parse("randn", dims), create.parse("randn", given)) end

---@param dims integer[]
---@param given? CreateOptions
---@return Tensor
function random.rand(dims, given) return draw("rand", shape.parse("rand", dims), create.parse("rand", given)) end

---@param name string
---@param value any
---@return integer
local function bound(name, value)
  local number = shape.number(value)
  if not (number and number % 1 == 0 and math.abs(number) <= 2 ^ 53) then
    errors.raise("randint: %s must be a whole number, got %s", name, errors.describe(value))
  end
  return number --[[@as integer]]
end

---@param dims integer[]
---@param low integer
---@param high integer excluded
---@param given? CreateOptions
---@return Tensor
function random.randint(dims, low, high, given)
  dims = shape.parse("randint", dims)
  low, high = bound("lo", low), bound("hi", high)
  return draw("randint", dims, create.parse("randint", given, "i32"), low, high)
end

---@param n integer
---@param given? CreateOptions
---@return Tensor
function random.arange(n, given)
  local o = create.parse("arange", given, "i32")
  o.seed = 0 -- so that it takes no stream
  return draw("arange", { shape.whole("arange", "n", n, 0, shape.MAX_ELEMENTS) }, o)
end

return random

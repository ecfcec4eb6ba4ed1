-- Chains as scripts build them. Each is a tl_chain that never changes, and a method makes a longer one.
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local native = require "tilua.base.native"
local options = require "tilua.base.options"
local shape = require "tilua.tensor.shape"
local sparse = require "tilua.tensor.sparse"
local tensor = require "tilua.tensor"

local C = native.C

-- A tl_chain that ends after its last step.
local Steps, chain_pointer = ffi.typeof "struct { int32_t length; tl_step steps[?]; }", ffi.typeof "tl_chain*"
local Value, STEP_BYTES, HEAD_BYTES = ffi.typeof "tl_value", ffi.sizeof "tl_step", ffi.offsetof("tl_chain", "steps")
local Per = ffi.typeof "tl_per_option"

---@alias Operand Tensor|Sparse

---One thing that a chain points at: an operand, or a map with its arguments.
---@class Link
---@field before Link|false
---@field operand? Operand
---@field map? Handle
---@field values? any

---@class Chain
---@field __steps any the tl_chain
---@field __link Link|false
local methods = {}

local Chain = { __name = "chain" }

local chain = { methods = methods } -- where help() finds them

---The activations and gates.
chain.FUNCTIONS = { unpack(native.names(C.tl_function_names), 2) }

---@param x any
---@return boolean
function chain.is(x) return getmetatable(x) == Chain end

---@class Position
---@field axis integer
local Position = { __name = "position" }

---@param self Position
function Position.__tostring(self) return ("position(%d)"):format(self.axis) end

---@param axis integer
---@return Position
function chain.position(axis)
  local given = shape.number(axis) or errors.raise("position: axis must be a number, got %s", errors.describe(axis))
  return setmetatable({ axis = options.integer("position", "axis", given, -C.TL_MAX_RANK, C.TL_MAX_RANK - 1) },
    Position)
end

---@param self Chain
---@return any chain a tl_chain
function chain.c_chain(self) return ffi.cast(chain_pointer, self.__steps) end

---@param link Link
function chain.vet_map(link) native.pointer(link.map) end

---@param x any
---@return boolean
local function is_size(x) return type(x) == "number" and x % 1 == 0 and x >= 1 and x < 2 ^ 31 end

---The option `per` of quantizing.
---@param op string
---@param given any which must outlive the result
---@return any per a tl_per_option
function chain.per(op, given)
  if given == nil or type(given) == "string" then return Per(given) end
  if shape.list_length(given) ~= 2 or not (is_size(given[1]) and is_size(given[2])) then
    errors.raise('%s: per must be "tensor", "row", { 1, 128 } or { 128, 128 }, got %s', op, errors.describe(given))
  end
  return Per(nil, given[1], given[2])
end

local NO_STEPS = Steps(0)

---@param extra nil
---@return Chain
function chain.empty(extra)
  if extra ~= nil then errors.raise "chain: takes no arguments; add steps with its methods, as in T.chain():relu()" end
  return setmetatable({ __steps = NO_STEPS, __link = false }, Chain)
end

---A copy with room for the step that a method is about to append.
---@param op string
---@param self any
---@param extra any what the method was given beyond its arguments
---@return Chain longer
---@return any chain its tl_chain
local function extended(op, self, extra)
  if not chain.is(self) then errors.raise("%s: call it with a colon, as in T.chain():%s(...)", op, op) end
  if extra ~= nil then errors.raise("%s: got one argument too many: %s", op, errors.describe(extra)) end
  local length = self.__steps.length
  local steps = Steps(length + 1)
  ffi.copy(steps, self.__steps, HEAD_BYTES + length * STEP_BYTES)
  return setmetatable({ __steps = steps, __link = self.__link }, Chain), ffi.cast(chain_pointer, steps)
end

---@param longer Chain
---@param op string
---@param name string
---@param x any
---@param wanted string
---@return any described a tl_tensor
local function operand(longer, op, name, x, wanted)
  if not (tensor.is(x) or sparse.is_sparse(x)) then
    errors.raise("%s: %s must be %s, got %s", op, name, wanted, errors.describe(x))
  end
  longer.__link = { before = longer.__link, operand = x }
  return sparse.c_operand(op, name, x)
end

---@param longer Chain
---@param op string
---@param name string
---@param x any
---@return any value a tl_value
local function value(longer, op, name, x)
  if getmetatable(x) == Position then return Value(nil, x.axis, true) end
  local number = shape.number(x)
  return number and Value(nil, number) or Value(operand(longer, op, name, x, "a number or a tensor"), 0)
end

---@param longer Chain
---@param op string
---@param where any
---@return any destination a tl_tensor, or nil
---@return string? dtype
local function target(longer, op, where)
  if where == nil or type(where) == "string" then return nil, options.word(where) end
  return operand(longer, op, "the destination", where, "a dtype or a tensor"), nil
end

---@param v number|Operand|Position
---@return Chain
function methods:mul(v, extra)
  local longer, c = extended("mul", self, extra)
  native.insist(C.tl_chain_mul(c, value(longer, "mul", "v", v)))
  return longer
end

---@param v number|Operand|Position
---@param w? number|Tensor
---@return Chain
function methods:add(v, w, extra)
  local longer, c = extended("add", self, extra)
  native.insist(C.tl_chain_add(c, value(longer, "add", "v", v), w ~= nil and value(longer, "add", "w", w) or nil))
  return longer
end

---@param v Tensor
---@return Chain
function methods:bias(v, extra)
  local longer, c = extended("bias", self, extra)
  native.insist(C.tl_chain_bias(c, operand(longer, "bias", "v", v, "a tensor")))
  return longer
end

---@param lo number
---@param hi number
---@return Chain
function methods:clamp(lo, hi, extra)
  local longer, c = extended("clamp", self, extra)
  if not (shape.number(lo) and shape.number(hi)) then
    errors.raise("clamp: needs two numbers with lo <= hi, got %s and %s; math.huge leaves a side open",
      errors.describe(lo), errors.describe(hi))
  end
  native.insist(C.tl_chain_clamp(c, lo, hi))
  return longer
end

---@param name string
---@return Chain
function methods:act(name, extra)
  local longer, c = extended("act", self, extra)
  native.insist(C.tl_chain_act(c, options.word(name)))
  return longer
end

for _, name in ipairs { "gelu_tanh_approx", unpack(chain.FUNCTIONS) } do
  methods[name] = function(self, extra)
    local longer, c = extended(name, self, extra)
    native.insist(C.tl_chain_act(c, name))
    return longer
  end
end

---@param limit? number
---@return Chain
function methods:swiglu_oai(limit, extra)
  local longer, c = extended("swiglu_oai", self, extra)
  native.insist(C.tl_chain_swiglu_oai(c, limit == nil and math.huge or shape.number(limit)
    or errors.raise("swiglu_oai: the limit must be a number of at least 0, got %s", errors.describe(limit))))
  return longer
end

---@param where? Dtype|Operand
---@return Chain
function methods:keep(where, extra)
  local longer, c = extended("keep", self, extra)
  native.insist(C.tl_chain_keep(c, target(longer, "keep", where)))
  return longer
end

---@param name string
---@param pre Operand
---@param where? Dtype|Operand
---@return Chain
function methods:dact(name, pre, where, extra)
  local longer, c = extended("dact", self, extra)
  local described = operand(longer, "dact", "pre", pre, "a tensor")
  native.insist(C.tl_chain_dact(c, options.word(name), described, target(longer, "dact", where)))
  return longer
end

for _, name in ipairs { "sum", "sum_squares", "max", "logsumexp" } do
  methods[name] = function(self, axis, extra)
    local longer, c = extended(name, self, extra)
    local given = shape.number(axis) or errors.raise("%s: axis must be -1 or -2, got %s", name, errors.describe(axis))
    native.insist(C.tl_chain_reduce(c, name, options.integer(name, "axis", given, -2 ^ 31, 2 ^ 31)))
    return longer
  end
end

---@return Chain
function methods:drop(extra)
  local longer, c = extended("drop", self, extra)
  native.insist(C.tl_chain_drop(c))
  return longer
end

local quantize_options = options.reader("chain:quantize", { "dtype", "per", "power_of_two" })

---@param given? table
---@return Chain
function methods:quantize(given, extra)
  local longer, c = extended("quantize", self, extra)
  local o = quantize_options(given)
  local flag = options.typed("quantize", "power_of_two", o.power_of_two, "boolean")
  local described = { per = chain.per("quantize", o.per), dtype = options.word(o.dtype), power_of_two = flag }
  native.insist(C.tl_chain_quantize(c, ffi.new("tl_quantize_options", described)))
  return longer
end

---@param f function
---@param ... number|Operand|Position
---@return Chain
function methods:map(f, ...)
  local longer, c = extended("map", self)
  if type(f) ~= "function" then errors.raise("map: f must be a function, got %s", errors.describe(f)) end
  local given, count = { ... }, select("#", ...)
  local values = ffi.new("tl_value[?]", count)
  for i = 1, count do values[i - 1] = value(longer, "map", "v" .. i, given[i]) end
  native.insist(C.tl_chain_vet_arguments(c, values, count))
  local map = require("tilua.ops.trace").run(f, count)
  longer.__link = { before = longer.__link, map = map, values = values }
  native.insist(C.tl_chain_map(c, native.pointer(map), values, count))
  return longer
end

function Chain.__index(_, name)
  if type(name) ~= "string" or methods[name] then return methods[name] end
  if name == "gelu" then chain.empty():act(name) end
  local known = {}
  for method in pairs(methods) do known[#known + 1] = method end
  table.sort(known)
  options.choice("chain", "the step", name, known)
end

function Chain.__newindex(self, key, assigned)
  if type(key) == "number" then errors.raise "a chain's steps cannot be assigned; its methods make longer chains" end
  rawset(self, key, assigned)
end

---@param self Chain
function Chain.__tostring(self)
  local steps, link, texts, text = self.__steps, self.__link, {}, ffi.new "tl_text" --[[@as any]]
  while link do
    if link.map then chain.vet_map(link) end
    link = link.before
  end
  for i = 1, steps.length do
    C.tl_step_text(steps.steps[i - 1], text)
    texts[i] = ffi.string(text.s)
  end
  return "chain: " .. (#texts > 0 and table.concat(texts, " -> ") or "no steps")
end

return chain

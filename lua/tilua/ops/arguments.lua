-- A script's arguments as the engine takes them. Only their Lua types are vetted here: every other rule is in C. Each
-- method takes an argument's name and its value, and holds on to whatever its result points at.
local chain = require "tilua.ops.chain"
local config_text = require "tilua.base.config_text"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local layout = require "tilua.layout.layout"
local options = require "tilua.base.options"
local positions = require "tilua.ops.positions"
local shape = require "tilua.tensor.shape"
local sparse = require "tilua.tensor.sparse"
local tensor = require "tilua.tensor"

local Value, Number = ffi.typeof "tl_value", ffi.typeof "double[1]"
local Flag, Pair, Whole = ffi.typeof "bool[1]", ffi.typeof "double[2]", ffi.typeof "int64_t[1]"

---@class Arguments
---@field op string
---@field held any[]
---@field operands any[] each operand, after its tl_tensor
---@field structs table<ffi.ctype*, any> of options
---@field config? table|"heuristic" the latest that was given
local arguments = {}

---@generic V
---@param value V
---@return V
function arguments:hold(value)
  self.held[#self.held + 1] = value
  return value
end

---@param name string
---@param x any a dense or a sparse tensor
---@return any described a tl_tensor
function arguments:operand(name, x)
  local described, count = sparse.c_operand(self.op, name, x), #self.operands
  self.operands[count + 1], self.operands[count + 2] = described, x
  return described
end

---Raises if an operand has been freed since it was taken.
function arguments:vet_operands()
  for at = 2, #self.operands, 2 do sparse.c_operand(self.op, "an operand", self.operands[at]) end
end

---The operand that the engine means by a tl_tensor.
---@param described any
---@return Operand
function arguments:operand_at(described)
  local at = #self.operands - 1
  while self.operands[at] ~= described do at = at - 2 end
  return self.operands[at + 1]
end

---@param name string
---@param x any
---@return any described
function arguments:dense(name, x) return self:operand(name, tensor.expect(self.op, name, x)) end

---@param name string
---@param x any a number or a dense tensor
---@return any value a tl_value
function arguments:value(name, x)
  if tensor.is(x) then return Value(self:operand(name, x), 0) end
  return Value(nil, shape.number(x)
    or errors.raise("%s: %s must be a tensor or a number, got %s", self.op, name, errors.describe(x)))
end

---@param link Link|false
function arguments:links(link)
  if not link then return end
  if link.operand then self:operand("a tensor of the chain", link.operand) else chain.vet_map(link) end
  return self:links(link.before)
end

---@param name string
---@param x any
---@return any chain a tl_chain
function arguments:chain(name, x)
  if not chain.is(x) then
    errors.raise("%s: %s must be a chain, got %s; make one as in T.chain():relu()", self.op, name, errors.describe(x))
  end
  self:links(self:hold(x).__link)
  return chain.c_chain(x)
end

---@param name string
---@param x any
---@return any layout a tl_layout
function arguments:layout(name, x) return layout.c_layout(self:hold(layout.expect(self.op, name, x))) end

---Positions that may stay on the device, and have any number of axes.
---@param name string
---@param x any
---@return any positions a tl_positions
function arguments:indices(name, x)
  if not tensor.is(x) then return positions.c_positions(self:hold(positions.in_list(self.op, name, x))) end
  self:operand(name, self:hold(x))
  return positions.c_positions(self:hold(positions.in_tensor(self.op, x)))
end

---@param x any
---@return string?
function arguments:word(_, x) return self:hold(options.word(x)) end

---@param name string
---@param x any
---@return boolean
function arguments:boolean(name, x) return options.typed(self.op, name, x, "boolean") end

---It is noted, since a false one overrides T.with.
---@param name string
---@param x any
---@return boolean
function arguments:batch_invariant(name, x)
  self.invariance_given = true
  return self:boolean(name, x)
end

---@param name string
---@param x any
---@return any pointer to a double
function arguments:number(name, x)
  return self:hold(Number(shape.number(x)
    or errors.raise("%s: %s must be a number, got %s", self.op, name, errors.describe(x))))
end

---For a boolean that is true if it is left out.
---@param name string
---@param x any
---@return any pointer to a bool
function arguments:flag(name, x) return self:hold(Flag(self:boolean(name, x))) end

---@param name string
---@param x any
---@return integer
function arguments:count(name, x) return options.integer(self.op, name, x, 1, 2 ^ 31 - 1) --[[@as integer]] end

---@param name string
---@param x any
---@return any pointer to an int64_t
function arguments:whole(name, x)
  local number = shape.number(x)
  if number and number % 1 == 0 and math.abs(number) <= 2 ^ 53 then return self:hold(Whole(number)) end
  errors.raise("%s: %s must be a whole number, got %s", self.op, name, errors.describe(x))
end

---@param name string
---@param x any
---@return any pointer to two doubles
function arguments:window(name, x)
  local left, right = shape.list_length(x) == 2 and shape.number(x[1]), shape.list_length(x) == 2 and shape.number(x[2])
  if not (left and right) then
    errors.raise("%s: %s must be a list of two numbers, { left, right }, got %s", self.op, name, errors.describe(x))
  end
  return self:hold(Pair(left, right))
end

---@param name string
---@param x any
---@return string?
function arguments:corner(name, x)
  if type(x) == "string" then return self:word(name, x) end
  return self:boolean(name, x) and (self.op == "softmax" and "top_left" or "bottom_right") or nil
end

---@param x any
---@return string?
function arguments:config_text(_, x)
  if x == false then return nil end
  if x ~= "heuristic" and errors.describe(x) ~= "a table" then
    errors.raise('%s: config must be a table or "heuristic", got %s', self.op, errors.describe(x))
  end
  self.config = x
  return x == "heuristic" and x or self:hold(config_text(x))
end

---@param x any
---@return any per a tl_per_option
function arguments:per(_, x) return chain.per(self.op, self:hold(x)) end

---An option means the same to every op that takes it.
local OPTIONS = {
  a_scale = arguments.dense, accumulate = arguments.boolean, b_scale = arguments.dense, backend = arguments.word,
  batch_invariant = arguments.batch_invariant, batch_order = arguments.indices, bias = arguments.dense,
  block = arguments.count, block_indices = arguments.indices, causal = arguments.corner, config = arguments.config_text,
  deterministic = arguments.flag, dtype = arguments.word, epilogue = arguments.chain, eps = arguments.number,
  gather = arguments.indices, ignore = arguments.whole, interleaved = arguments.boolean, inverse = arguments.boolean,
  k_offsets = arguments.indices, key_mask = arguments.dense, key_mask_mode = arguments.word,
  kv_lengths = arguments.indices, kv_offsets = arguments.indices, layout = arguments.layout,
  m_offsets = arguments.indices, mask = arguments.dense, mask_mode = arguments.word, out = arguments.operand,
  pages = arguments.indices, per = arguments.per, positions = arguments.indices, power_of_two = arguments.boolean,
  precision = arguments.word, q_offsets = arguments.indices, residual = arguments.dense, scale = arguments.number,
  score = arguments.chain, sinks = arguments.dense, weight = arguments.dense, weights = arguments.dense,
  window = arguments.window,
}
arguments.OPTIONS = OPTIONS

---@param given table
---@param names string[]
---@return table plain
local function with_inherited(given, names)
  local plain = {}
  for _, name in ipairs(names) do plain[name] = given[name] end
  return plain
end

---The engine keeps no pointer to an op's options, so one struct serves again and again.
---@param self Arguments
---@param Struct ffi.ctype*
---@return any
local function zeroed(self, Struct)
  local struct = self.structs[Struct] or Struct()
  self.structs[Struct] = struct
  ffi.fill(struct, ffi.sizeof(struct) --[[@as integer]])
  return struct
end

---Makes the function that turns an op's table of options into its struct.
---@param op string
---@param struct string
---@param names string[]
---@return fun(self: Arguments, given: table?): any
function arguments.reader(op, struct, names)
  local vet, Struct, converters = options.reader(op, names), ffi.typeof(struct), {}
  for _, name in ipairs(names) do converters[name] = OPTIONS[name] end
  local function fill(self, o, given, name, value)
    if name == nil then return o end
    if not converters[name] then vet(given) end
    o[name] = converters[name](self, name, value)
    return fill(self, o, given, next(given, name))
  end
  return function(self, given)
    if given == nil then return nil end
    if type(given) ~= "table" or getmetatable(given) then given = with_inherited(vet(given), names) end
    return fill(self, zeroed(self, Struct), given, next(given))
  end
end

return arguments

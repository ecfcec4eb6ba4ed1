-- Tracing a :map function. It runs once, on values that record what is done to them, and leaves a list of nodes that
-- the reference evaluates and the kernels compile.
local ffi = require "ffi"
local errors = require "tilua.base.errors"
local native = require "tilua.base.native"
local options = require "tilua.base.options"
local scoped = require "tilua.base.scoped"
local shape = require "tilua.tensor.shape"
local tensor = require "tilua.tensor"

local C = native.C
local COMPARISONS = { lt = true, le = true, eq = true, ne = true }

---@class Node
---@field kind string a tl_node_kind in lower case, without its prefix
---@field constant? number
---@field [integer] integer the nodes that it uses, counting from 0

---@class Traced
---@field index integer
---@field serial integer of the trace that made it

local trace = {}

-- Traced values are C structs: unlike for a table, Lua asks their metamethods even about `x == 0`.
local Traced, Value = {}, ffi.typeof "struct { int32_t index, serial; }"

---@type { nodes: { serial: integer, [integer]: Node }? }, function
local tracing, within = scoped()
local traces = 0

---@param node Node
---@return Traced
local function record(node)
  local list = assert(tracing.nodes)
  if #list == C.TL_MAX_NODES then errors.raise("map: a function has at most %d operations and constants", #list) end
  list[#list + 1] = node
  return Value(#list - 1, list.serial) --[[@as Traced]]
end

---@param op string
---@param value any
---@return integer
local function index_of(op, value)
  local nodes = tracing.nodes
  if not nodes then return errors.raise("%s: works only inside a function given to :map", op) --[[@as integer]] end
  if shape.number(value) then return record { kind = "constant", constant = shape.number(value) }.index end
  if ffi.istype(Value, value) and value.serial == nodes.serial then return value.index end
  local hint = type(value) == "boolean" and "; for a condition use T.math.lt, le, gt, ge, eq or ne, with T.math.where"
    or tensor.is(value) and "; pass tensors to :map, after the function" or ""
  errors.raise("%s: expected a number or a value of this map, got %s%s", op, errors.describe(value), hint)
  return 0
end

---@param kind string
---@param count integer of operands
---@param op? string
---@return fun(a: any, b: any, c: any): Traced
local function operation(kind, count, op)
  op = op or ("T.math." .. kind)
  return function(...)
    local node, given = { kind = kind }, select("#", ...)
    if given > count then errors.raise("%s: takes %d argument%s, got %d", op, count, count > 1 and "s" or "", given) end
    for i = 1, count do node[i] = index_of(op, (select(i, ...))) end
    return record(node)
  end
end

local function refuse_branch()
  errors.raise "map: Lua cannot branch on a traced value; use T.math.where(T.math.lt(a, b), yes, no)"
end

Traced.__add, Traced.__sub = operation("add", 2, "map"), operation("subtract", 2, "map")
Traced.__mul, Traced.__div = operation("multiply", 2, "map"), operation("divide", 2, "map")
Traced.__lt, Traced.__le = refuse_branch, refuse_branch

local negate, power = operation("negate", 1, "map"), operation("pow", 2, "map")

function Traced.__unm(a) return negate(a) end
function Traced.__eq(a, b) return type(a) ~= "nil" and type(b) ~= "nil" and refuse_branch() end
function Traced.__mod() errors.raise "map: there is no %% for traced values; they have + - * / ^ and T.math" end
function Traced.__index(_, name) errors.raise("map: a traced value has no %s; use T.math", errors.describe(name)) end
function Traced.__tostring() return "a traced value" end

---Small whole exponents become multiplications.
---@param base Traced|number
---@param exponent Traced|number
---@return Traced
function Traced.__pow(base, exponent)
  local n = shape.number(exponent)
  if n == 1 then return base --[[@as Traced]] end
  if n == 2 or n == 3 or n == 4 then return Traced.__mul(base ^ (n - 1), base) end
  return power(base, exponent)
end

ffi.metatype(Value, Traced)

---@type table<string, function>
trace.math = { where = operation("where", 3) }
for kind in ("abs exp log sqrt rsqrt tanh erf sigmoid sin cos floor round"):gmatch "%S+" do
  trace.math[kind] = operation(kind, 1)
end
for kind in ("min max lt le eq ne"):gmatch "%S+" do trace.math[kind] = operation(kind, 2) end
for name, kind in pairs { gt = "lt", ge = "le" } do
  local mirrored = operation(kind, 2, "T.math." .. name)
  trace.math[name] = function(a, b, ...) return mirrored(b, a, ...) end
end

setmetatable(trace.math, { __index = function(functions, name)
  if not tracing.nodes then return nil end
  local known = {}
  for each in pairs(functions) do known[#known + 1] = each end
  table.sort(known)
  options.choice("T.math", "the function", name, known)
end })

---Lua asks no metamethod before `if x then`; what is left to see is that a condition went unused.
---@param list Node[]
---@param result integer
local function refuse_unused_conditions(list, result)
  local used = { [result] = true }
  for _, node in ipairs(list) do
    for _, index in ipairs(node) do used[index] = true end
  end
  for i, node in ipairs(list) do
    if not used[i - 1] and COMPARISONS[node.kind] then refuse_branch() end
  end
end

---@param ... any what the function returned
---@return integer
local function only_result(...)
  local count = select("#", ...)
  if count > 1 then errors.raise("map: the function returned %d values; it must return one", count) end
  return index_of("map: the function's result", (...))
end

---@param f function
---@param arguments integer
---@return integer result
local function call_traced(f, arguments)
  local inputs = {}
  for i = 0, arguments do inputs[i + 1] = record { kind = "input", constant = i } end
  return only_result(f(unpack(inputs)))
end

---@param f function
---@param arguments integer how many follow x
---@return Handle map a tl_map
function trace.run(f, arguments)
  traces = traces + 1
  local list = { serial = traces }
  local ok, result = pcall(within, { nodes = list }, call_traced, f, arguments)
  if not ok then
    if tostring(result):find "number expected, got cdata" then
      errors.raise("map: Lua's math functions cannot take a traced value; use T.math's, and T.math.where to choose "
        .. "(%s)", result)
    end
    error(result, 0)
  end
  refuse_unused_conditions(list, result)
  local nodes, info = ffi.new("tl_node[?]", result + 1), debug.getinfo(f, "S")
  for i = 0, result do
    local node = list[i + 1]
    nodes[i] = { kind = C["TL_NODE_" .. node.kind:upper()], operands = { node[1] or 0, node[2] or 0, node[3] or 0 },
      constant = node.constant or 0 }
  end
  local where = ("%s:%d"):format(info.short_src, info.linedefined)
  return native.own(C.tl_map_create(nodes, result + 1, where), C.tl_map_destroy)
end

return trace

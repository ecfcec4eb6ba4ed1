-- Python's options are those of the Lua wrappers. The ones that hold plain data are read here, by the same code; for
-- tensors, chains, layouts and positions, Python is told where they go in the op's struct.
local T = require "tilua"
local arguments = require "tilua.ops.arguments"
local ffi = require "ffi"
local known = require("tilua.base.options").known

local options = {}

---@param op string
---@return Arguments
local function arguments_of(op)
  return setmetatable({ op = op, held = {}, operands = {}, structs = {} }, { __index = arguments })
end

---@param option string
---@return string? form the name of the method of Arguments that reads it
local function form_of(option)
  for name, method in pairs(arguments) do
    if method == arguments.OPTIONS[option] then return name end
  end
end

---@param op string
---@return string[]
function options.names(op) return T[op] and known[op] end

---@class OptionStruct
---@field bytes integer
---@field fields table<string, { form: string, offset: integer }>
---@field read fun(given: table): number, Arguments the address of a new struct, and what keeps that alive

---@param op string
---@param struct string
---@return OptionStruct
function options.describe(op, struct)
  local read, fields = arguments.reader(op, struct, options.names(op)), {}
  for _, name in ipairs(options.names(op)) do
    fields[name] = { form = form_of(name), offset = ffi.offsetof(struct, name) }
  end
  return { bytes = ffi.sizeof(struct), fields = fields, read = function(given)
    local holder = arguments_of(op)
    local filled = holder:hold(read(holder, given))
    return tonumber(ffi.cast("uintptr_t", ffi.cast("void*", filled))), holder
  end }
end

---Reads one argument as a wrapper would. Python's own objects arrive as their types' names, so this refuses them.
---@param op string
---@param form string
---@param name string
---@param value any
---@return any
function options.read_as(op, form, name, value) return arguments[form](arguments_of(op), name, value) end

return options

-- Strict option tables: an unknown name or choice is an error that suggests the nearest known one.
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local native = require "tilua.base.native"

local options = {}

---The options of each op that has made a reader, for the REPL's completion.
---@type table<string, string[]>
options.known = {}

local NONE = setmetatable({}, { __newindex = function() error("the empty option table is read-only") end })

---@param name any
---@param known string[]
---@return string?
function options.nearest(name, known)
  local names = ffi.new("const char*[?]", #known + 1)
  for i, candidate in ipairs(known) do names[i - 1] = candidate end
  return known[native.C.tl_nearest(tostring(name), names) + 1]
end

---A value as a C string. One that cannot be becomes a word that C will refuse.
---@param value any
---@return string?
function options.word(value)
  if value == nil or type(value) == "string" and not value:find("\0", 1, true) then return value end
  return errors.describe(value)
end

---Makes the function that vets one op's option table. It returns the table, or an empty one for nil.
---@param op string
---@param known string[]
---@return fun(given: table?): table
function options.reader(op, known)
  options.known[op] = known
  local allowed = {}
  for _, name in ipairs(known) do allowed[name] = true end
  return function(given)
    if given == nil then return NONE end
    if type(given) ~= "table" or errors.describe(given) ~= "a table" then
      errors.raise("%s: expected a table of options, got %s", op, errors.describe(given))
    end
    for name in pairs(given) do
      if not allowed[name] then
        errors.raise("%s: unknown option %s; did you mean %q? The options are %s", op, errors.describe(name),
          options.nearest(name, known), table.concat(known, ", "))
      end
    end
    return given
  end
end

---For an op that has none. What is no table of options is let pass, since it may be another op's second result.
---@param op string
---@param given any
function options.none(op, given)
  if given ~= nil and errors.describe(given) == "a table" and next(given) ~= nil then
    errors.raise("%s: unknown option %s; it has none", op, errors.describe((next(given))))
  end
end

---Returns `value` if it is nil or one of `choices`.
---@param op string
---@param name string
---@param value any
---@param choices string[]
---@return string?
function options.choice(op, name, value, choices)
  if value == nil then return nil end
  for _, choice in ipairs(choices) do
    if value == choice then return value end
  end
  errors.raise("%s: %s is %s; did you mean %q? It can be %s", op, name, errors.describe(value),
    options.nearest(value, choices), table.concat(choices, ", "))
end

---Returns `value` if it is nil or of the Lua type `kind`.
---@generic V
---@param op string
---@param name string
---@param value V
---@param kind type
---@return V
function options.typed(op, name, value, kind)
  if value ~= nil and type(value) ~= kind then
    errors.raise("%s: %s must be a %s, got %s", op, name, kind, errors.describe(value))
  end
  return value
end

---Returns `value` as a Lua number if it is nil or a whole number from `least` to `most`.
---@param op string
---@param name string
---@param value any
---@param least number
---@param most? number
---@return integer?
function options.integer(op, name, value, least, most)
  if value == nil then return nil end
  local number = (type(value) == "number" or type(value) == "cdata") and tonumber(value)
  if not number or number % 1 ~= 0 or number < least or number > (most or (2 ^ 53)) then
    local range = most and ("from %d to %d"):format(least, most) or ("of at least %d"):format(least)
    errors.raise("%s: %s must be a whole number %s, got %s", op, name, range, errors.describe(value))
  end
  return number --[[@as integer]]
end

---Returns `value` if it is nil or a number from `least` to `most`.
---@param op string
---@param name string
---@param value any
---@param least number
---@param most number
---@return number?
function options.number(op, name, value, least, most)
  if value == nil or type(value) == "number" and value >= least and value <= most then return value end
  errors.raise("%s: %s must be a number from %g to %g, got %s", op, name, least, most, errors.describe(value))
end

return options

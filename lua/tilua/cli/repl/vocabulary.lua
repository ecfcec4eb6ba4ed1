-- The names and values that an op's options can have, looked up where the engine and the wrappers hold them.
local T = require "tilua"
local arguments = require "tilua.ops.arguments"
local device = require "tilua.tensor.device"
local dtype = require "tilua.tensor.dtype"
local engine = require "tilua.ops.engine"
local ffi = require "ffi"
local json = require "tilua.base.json"
local native = require "tilua.base.native"
local options = require "tilua.base.options"
local recorder = require "tilua.modes.bench.recorder"

local C = native.C

---What an option can be, beside anything that cannot be listed.
---@alias Values { words: string[]?, is_boolean: boolean?, is_table: boolean? }

local vocabulary = {}

---@param op string
---@param option string
---@return boolean
local function takes(op, option)
  for _, name in ipairs(options.known[op]) do
    if name == option then return true end
  end
  return false
end

---@return string[]
local function cards()
  local names = {}
  while C.tl_card_name(#names) ~= nil do names[#names + 1] = ffi.string(C.tl_card_name(#names)) end
  return names
end

---@return string[]
local function backends() return engine.BACKENDS end

---@return string[]
local function mask_modes() return native.names(C.tl_mask_mode_names) end

---Ops that have backends compute in floats, and theirs is the `causal` that has corners.
---@type table<string, fun(op: string): string[]?>
local WORDS = {
  backend = backends, baseline = backends, card = cards, key_mask_mode = mask_modes, mask_mode = mask_modes,
  cache = function() return recorder.CACHES end,
  causal = function(op) return takes(op, "backend") and native.names(C.tl_corner_names) or nil end,
  config = function() return { "heuristic" } end,
  device = function() return device.NAMES end,
  dtype = function(op)
    if takes(op, "power_of_two") then return json.sorted_keys(dtype.is_fp8) end
    return (takes(op, "backend") or op == "load") and dtype.WIDE_FLOATS or dtype.NAMES
  end,
  per = function() return { "row", "tensor" } end,
  precision = function() return native.names(C.tl_precision_names) end,
}

local TAKES_BOOLEANS = { [arguments.boolean] = true, [arguments.batch_invariant] = true, [arguments.corner] = true,
  [arguments.flag] = true }

---@param op string
---@param fields table<string, Values>
local function add_config_fields(op, fields)
  local field, place = ffi.new "tl_config_field" --[[@as any]], 0
  while C.tl_config_field_at(op, place, field) do
    local words = field.words ~= nil and native.names(field.words) or nil
    fields[ffi.string(field.name)], place = { words = words, is_boolean = field.is_boolean }, place + 1
  end
end

---T.with sets the config of any op.
---@param op string
---@return table<string, Values>
local function config_fields(op)
  local fields = {}
  for name in pairs(op == "with" and getmetatable(T).exports or { [op] = true }) do add_config_fields(name, fields) end
  return fields
end

---What can stand in an op's table of options or, with `inner`, in the table that is that option's value.
---@param op string a key of options.known
---@param inner string?
---@return table<string, Values>? nil if the names are the user's to choose
function vocabulary.of(op, inner)
  if inner == "config" and takes(op, inner) then return config_fields(op) end
  local known, found = options.known[inner and op .. ": " .. inner or op], {}
  for _, name in ipairs(known or {}) do
    found[name] = {
      words = WORDS[name] and WORDS[name](op), is_boolean = TAKES_BOOLEANS[arguments.OPTIONS[name]],
      is_table = name == "config",
    }
  end
  return known and found
end

return vocabulary

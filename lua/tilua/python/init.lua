-- What the Python package calls, in the interpreter that it embeds: all that it would otherwise have to write again.
-- Plain tables cross as lists and dicts, functions as callables, and anything else as a handle.
local T = require "tilua"
local device = require "tilua.tensor.device"
local ffi = require "ffi"
local foreign = require "tilua.python.foreign"
local layout = require "tilua.layout.layout"
local options = require "tilua.python.options"
local shallow_copy = require "tilua.base.shallow_copy"

local python = {
  build = T.build, choice = require("tilua.base.options").choice, is_layout = layout.is,
  run = foreign.run, tidy = foreign.tidy, with_tensor = foreign.with_tensor,
  describe_options = options.describe, option_names = options.names, read_as = options.read_as,
}

device.select "cpu" -- until Python has opened a GPU

---@param ordinal integer of the GPU whose context Python has given to tl_script_adopt_gpu
function python.use_gpu(ordinal)
  device.select("gpu:" .. ordinal)
  require("tilua.ops.tuned").prepare()
end

---@param name string
---@param constructor? string one of T.layout's
---@return function
function python.find(name, constructor) return constructor and T[name][constructor] or T[name] end

---Calls an object's method or metamethod.
---@param object table
---@param name string
---@param ... any
---@return any ...
function python.invoke(object, name, ...) return (getmetatable(object)[name] or object[name])(object, ...) end

---@param address number of a tl_layout that someone holds
---@return Layout
function python.layout_at(address) return layout.wrap(ffi.cast("tl_layout*", address)) end

---@param L Layout
---@return table
function python.layout_facts(L)
  return {
    address = tonumber(ffi.cast("uintptr_t", layout.c_layout(L))), block = L.block, heads = L.heads,
    block_rows = L.block_rows, block_cols = L.block_cols, nnz = L.nnz, density = L.density,
  }
end

---A verdict, a timing or the like, as a plain table and as it prints.
---@param outcome table
---@return table fields
---@return string text
function python.open(outcome) return shallow_copy(outcome), tostring(outcome) end

---@param ... any
---@return Timing|table<string, Timing>
function python.bench(...) return require "tilua.python.bench"(...) end

---@return number
function python.flush_bytes() return require("tilua.modes.bench.rotation").flush_bytes() end

---@param result Result
---@param log? string
---@return string path
function python.record(result, log)
  T.flags.log = require("tilua.base.options").typed("record", "log", log, "string")
  return T.record(result)
end

return python

-- Offsets, gathers and orders, from a list or a tensor. The engine gets a copy, which is made again only when the list
-- has changed or the tensor has been written to.
local dtype = require "tilua.tensor.dtype"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local host = require "tilua.tensor.host"
local native = require "tilua.base.native"
local shape = require "tilua.tensor.shape"
local storage = require "tilua.tensor.storage"
local tensor = require "tilua.tensor"

local C = native.C

---@class Positions
---@field handle Handle of the tl_positions
---@field list? integer[] that they were made from
---@field version? integer of the tensor that they were read from

local positions = {}

---@type table<table, Positions>
local known = setmetatable({}, { __mode = "k" })

---@type table<Tensor, Positions>
local unseen = setmetatable({}, { __mode = "k" })

---@param t Tensor
---@return Positions
local function read(t)
  local values = host.move(t, "cpu", "i64")
  local made = C.tl_positions_in(tensor.c_view(t), tensor.pointer(values))
  native.keep(values)
  return { handle = native.own(made, C.tl_positions_destroy), version = t.storage.version }
end

---@param t Tensor
---@return boolean
local function is_known(t) return known[t] and known[t].version == t.storage.version end

---Says that an op has made these positions on the device, so that no other op waits to look at them.
---@param t Tensor
---@return Tensor t
function positions.made_on_device(t)
  t.storage.unseen = true
  return t
end

---A tensor is not read if it was made on the device, if a timed function has written it, or if a captured one uses it.
---@param op string
---@param t Tensor
---@return Positions
function positions.in_tensor(op, t)
  local visible = not (t.storage.unseen or storage.hooks.blind or dtype.is_float[t.dtype])
  if visible and is_known(t) then return known[t] end
  if visible and pcall(host.announce, op, "read") then
    known[t] = read(t)
    return known[t]
  end
  unseen[t] = unseen[t] or { handle = native.own(C.tl_positions_in(tensor.c_view(t), nil), C.tl_positions_destroy) }
  return unseen[t]
end

---@param op string
---@param name string
---@param given any
---@return Positions
function positions.in_list(op, name, given)
  if known[given] and shape.equal(known[given].list, given) then return known[given] end
  local length = shape.list_length(given)
  if not length then errors.raise("%s: %s must be a list or a tensor, got %s", op, name, errors.describe(given)) end
  local list, values = {}, ffi.new("int64_t[?]", length)
  for i = 1, length do
    list[i] = shape.number(given[i])
    if not list[i] or list[i] % 1 ~= 0 or math.abs(list[i]) > 2 ^ 53 then
      errors.raise("%s: position %d of %s is %s; it must be a whole number", op, i - 1, name, errors.describe(given[i]))
    end
    values[i - 1] = list[i]
  end
  known[given] = { handle = native.own(C.tl_positions_create(values, length), C.tl_positions_destroy), list = list }
  return known[given]
end

---@param p Positions
---@return any positions a tl_positions
function positions.c_positions(p) return native.pointer(p.handle) end

return positions

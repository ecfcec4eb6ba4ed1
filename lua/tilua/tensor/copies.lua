-- The methods that copy: to, clone, contiguous and copy.
local device = require "tilua.device"
local dtype = require "tilua.dtype"
local errors = require "tilua.errors"
local host = require "tilua.tensor.host"
local options = require "tilua.options"
local pointwise = require "tilua.glue.pointwise"
local shape = require "tilua.shape"
local tensor = require "tilua.tensor"

local copies = {}

local TARGETS = { "cpu", "gpu", unpack(dtype.NAMES) }
local read_target = options.reader("to", { "dtype", "device" })

---@param op string
---@param t Tensor
---@param where Device
---@return Tensor
local function on_device(op, t, where)
  if t.device == where then return t end
  host.announce(op, where == "cpu" and "read" or "write")
  return host.move(t, where)
end

---@param t Tensor
---@param target Dtype|Device|{ dtype: Dtype?, device: Device? }
---@param extra nil
---@return Tensor converted t itself if nothing changes
function copies.to(t, target, extra)
  tensor.expect("to", "self", t)
  if target == nil or extra ~= nil then
    errors.raise("to: expected one dtype, one device or {dtype = ..., device = ...}")
  end
  if type(target) == "string" then
    options.choice("to", "the target", target, TARGETS)
    target = device.code[target] and { device = target } or { dtype = target }
  end
  local o = read_target(target)
  local element = dtype.parse("to", "dtype", o.dtype) or t.dtype
  local moved = on_device("to", t, device.parse("to", o.device) or t.device)
  return element == t.dtype and moved or pointwise.clone(moved, element)
end

---@param t Tensor
---@return Tensor
function copies.clone(t) return pointwise.clone(tensor.expect("clone", "self", t)) end

---@param t Tensor
---@return Tensor
function copies.contiguous(t) return pointwise.contiguous(tensor.expect("contiguous", "self", t)) end

---Overwrites t with src, which may have another dtype or device, be broadcast, or overlap t.
---@param t Tensor
---@param src Tensor
---@return Tensor t
function copies.copy(t, src)
  tensor.expect("copy", "self", t)
  if not shape.steps_for(tensor.expect("copy", "src", src), t.dims) then
    errors.raise("copy: src is %s, which does not broadcast to %s", shape.format(src.dims), shape.format(t.dims))
  end
  if tensor.same(t, src) then return t end
  return pointwise.copy(t, tensor.overlaps(t, src) and pointwise.clone(src) or on_device("copy", src, t.device))
end

return copies

-- Python's tensors and calls, as Lua's. They come as addresses, and are valid only until Python's call returns.
local device = require "tilua.tensor.device"
local dispatch = require "tilua.ops.dispatch"
local dtype = require "tilua.tensor.dtype"
local ffi = require "ffi"
local form_of = require "tilua.tensor.form_of"
local native = require "tilua.base.native"
local request = require "tilua.ops.request"
local storage = require "tilua.tensor.storage"
local tensor = require "tilua.tensor"

local foreign = {}

local NOWHERE = 256 -- the address of a tensor with no elements, which may have none

---@param form SharedForm
---@return integer elements from the first to the last
local function span(form)
  local elements = 1
  for axis, size in ipairs(form.dims) do elements = elements + (size - 1) * form.pitches[axis] end
  return form.bytes > 0 and elements or 0
end

---@param described any a tl_tensor
---@param storages table<number, Storage> by address, so that an input which is also an output is known as that
---@return Tensor
local function view_of(described, storages)
  local form = form_of(described)
  local address = form.bytes > 0 and tonumber(ffi.cast("uintptr_t", described.data)) or NOWHERE
  local memory = storages[address] or storage.foreign(address)
  storages[address], memory.bytes = memory, math.max(memory.bytes, span(form) * dtype.size[form.dtype])
  local whole = { storage = memory, dtype = form.dtype, device = form.device } --[[@as any]]
  return tensor.view(whole, form.dims, form.pitches, 0)
end

---Lua reuses memory as if there were one stream, so nothing of its own is left running on a borrowed one.
local function settle()
  native.C.tl_release_spare_buffers()
  device.synchronize()
end

---Gives the driver back the memory that a mode has used. PyTorch may need it, and if the collector freed it later, that
---might be while a graph is being captured.
function foreign.tidy()
  if not native.gpu then return end
  collectgarbage()
  native.C.tl_release_spare_buffers()
  native.check(native.C.tl_gpu_pool_trim(native.gpu), "memory")
end

---Hands a call to the mode that is in force.
---@param address number of a tl_call
---@param config table|"heuristic"|nil as the user gave it
function foreign.run(address, config)
  local c, storages = ffi.cast("tl_call*", address)[0], {}
  local r = request.start(ffi.string(c.name)) --[[@as any]]
  r.invariance_given, r.config = true, config
  function r.tensors_at(_, pointers, count)
    local tensors = {}
    for i = 1, count do tensors[i] = view_of(pointers[i - 1], storages) end
    return tensors
  end
  dispatch.run(r:as_call(c))
  if c.device == native.C.TL_GPU then settle() end
end

---Returns fn(t, ...).
---@param address number of the tl_tensor that describes t
---@param fn function
---@param ... any
---@return any
function foreign.with_tensor(address, fn, ...)
  local described = ffi.cast("tl_tensor*", address) --[[@as any]]
  local result = dispatch.plainly(fn, view_of(described, {}), ...)
  if described.device == native.C.TL_GPU then foreign.tidy() end
  return result
end

return foreign

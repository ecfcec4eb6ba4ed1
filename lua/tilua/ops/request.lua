-- One call of an op by a script, on its way to the engine. The engine says what it comes to: tensors to make, calls to
-- run, and results. An op's wrapper starts a request, hands its arguments over, and has it served.
local arguments = require "tilua.ops.arguments"
local device = require "tilua.tensor.device"
local dispatch = require "tilua.ops.dispatch"
local engine = require "tilua.ops.engine"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local form_of = require "tilua.tensor.form_of"
local layout = require "tilua.layout.layout"
local native = require "tilua.base.native"
local sparse = require "tilua.tensor.sparse"
local table_clear = require "table.clear"
local tensor = require "tilua.tensor"
local tuned = require "tilua.ops.tuned"

local C = native.C

---@class Request: Arguments
---@field c any the tl_request
---@field own table<integer, Tensor> what has been made for its own tensors, from 0
---@field running integer the place of the call that is being run
---@field released number tl_buffers_released when it started
local Request = setmetatable({}, { __index = arguments })
Request.__index = Request

local request = {}

-- So that a whole call of an op fits in one trace. A loop would cut the trace, so what every call repeats is written as
-- a tail call, which the last limit counts too.
jit.opt.start("maxirconst=2000", "maxrecord=8000", "loopunroll=200")
-- All ops pass through the same functions, whose traces fork for each op and each caller. Past the usual limits, the
-- ops that a script comes to later would be interpreted, which takes five times as long.
jit.opt.start("maxside=1000", "maxtrace=8000", "maxmcode=16384")

---Requests are large, so one is used again. It is taken while in use, since a mode may call ops meanwhile.
---@type Request?
local spare

---@param op string
---@return Request
function request.start(op)
  local self = spare
    or setmetatable({ c = ffi.new "tl_request", own = {}, held = {}, operands = {}, structs = {} }, Request)
  spare, self.op, self.released, self.invariance_given = nil, op, C.tl_buffers_released, false
  C.tl_request_clear(self.c)
  return self
end

---Makes its new tensors, from that place on.
---@param place integer
---@return nil
function Request:allocate(place)
  if place == self.c.own_count then return end
  local own = self.c.own[place]
  if own.base == nil then
    self.own[place] = tensor.allocate_as(own.tensor)
    own.tensor.data = tensor.pointer(self.own[place])
  end
  return self:allocate(place + 1)
end

local intptr, OWN_BYTES = ffi.typeof "intptr_t", ffi.sizeof "tl_own_tensor"

---LuaJIT would cut a difference of pointers to 32 bits.
---@param described any a tl_tensor
---@return integer? place among the request's own
function Request:place_of(described)
  local place = tonumber(ffi.cast(intptr, described) - ffi.cast(intptr, self.c.own)) / OWN_BYTES
  return place >= 0 and place < self.c.own_count and place or nil
end

---The tensor that a tl_tensor describes; of a sparse one, its values.
---@param described any
---@return Tensor
function Request:tensor_at(described)
  local place = self:place_of(described)
  if not place then return sparse.values_of(self:operand_at(described)) end
  if not self.own[place] then
    local base, seen = self:tensor_at(self.c.own[place].base), form_of(described)
    self.own[place] = tensor.borrowed(tensor.view(base, seen.dims, seen.pitches))
  end
  return self.own[place]
end

---@param pointers any
---@param count integer
---@return Tensor[]
function Request:tensors_at(pointers, count)
  local tensors = {}
  for i = 1, count do tensors[i] = self:tensor_at(pointers[i - 1]) end
  return tensors
end

---@param c any a tl_call of this request
---@return EngineCall
function Request:as_call(c)
  if not self.invariance_given then c.batch_invariant = dispatch.is_batch_invariant() end
  return {
    op = engine.op_of(c), c = ffi.new("tl_call", c), held = { unpack(self.held) }, device = device.name_of(c.device),
    inputs = self:tensors_at(c.inputs, c.input_count), outputs = self:tensors_at(c.outputs, c.output_count),
    flops = c.flops, bytes = c.bytes, layout = c.layout ~= nil and layout.wrap(c.layout) or nil,
    config = c.config ~= nil and self.config or nil,
  }
end

---@return any c the tl_call that is being run
function Request:ready()
  local c = self.c.calls[self.running]
  if C.tl_buffers_released ~= self.released then self:vet_operands() end
  return c
end

---Runs its calls, from that place on.
---@param place integer
---@return nil
function Request:run(place)
  if place == self.c.call_count then return end
  local c = self.c.calls[place]
  if dispatch.is_plain() then
    if c.device == C.TL_GPU then tuned.prepare() end
    self.running = place
    engine.run(self.ready, self)
  else
    dispatch.run(self:as_call(c))
  end
  return self:run(place + 1)
end

---@param i integer
---@return Operand
function Request:result(i)
  local described = self.c.results[i]
  local place = self:place_of(described)
  if not place then
    local given = self:operand_at(described)
    tensor.touch(sparse.values_of(given))
    return given
  end
  local t = self:tensor_at(described)
  if self.c.own[place].base ~= nil then t = tensor.view(t, t.dims, t.pitches) else self.own[place] = nil end
  return described.layout == nil and t or sparse.new(t, layout.wrap(described.layout), described.transposed)
end

---Frees what was made along the way, and puts the request back.
function Request:finish()
  for place = 0, next(self.own) and self.c.own_count - 1 or -1 do
    if self.own[place] and self.c.own[place].base == nil then self.own[place]:free() end
    self.own[place] = nil
  end
  table_clear(self.held)
  table_clear(self.operands)
  spare = self
end

---@param first integer
---@return any ... the results, from that one on
function Request:finish_with_results(first)
  if first == self.c.result_count then return self:finish() end
  return self:result(first), self:finish_with_results(first + 1)
end

---@param status integer of the tl_request_ function that has filled the request in
---@return any ... the op's results
function Request:serve(status)
  local c = self.c
  native.insist(status)
  if c.warning[0] ~= 0 then errors.warn("%s", ffi.string(c.warning)) end
  self:allocate(0)
  C.tl_request_settle(c)
  self:run(0)
  return self:finish_with_results(0)
end

return request

-- One call of a function, as the ops that it ran and the tensors that it returned. A recording runs again without the
-- function's Lua, so whatever a replay shows to be true is true of the replays that are timed.
local among = require "tilua.modes.memory.among"
local bits = require "tilua.modes.memory.bits"
local dispatch = require "tilua.ops.dispatch"
local dtype = require "tilua.tensor.dtype"
local guard = require "tilua.modes.check.guard"
local journal = require "tilua.modes.memory.journal"
local results = require "tilua.modes.check.results"
local storage = require "tilua.tensor.storage"
local tensor = require "tilua.tensor"

---@class Recording
---@field jobs Job[]
---@field returned Returned the function's own tensors
---@field results Returned copies of them, as the call left them
---@field sources Tensor[] what it read or returned without having made it: its inputs
---@field outputs Tensor[]
---@field empties Tensor[] from T.empty
---@field flops number
---@field opaque boolean whether some op in it has no reference
---@field used_host boolean whether the host read or wrote a tensor
---@field serial integer of the newest storage before the call
---@field pinned Storage[]
local Recording = {}
Recording.__index = Recording

local recording = {}

---@param t Tensor
function Recording:pin(t)
  storage.pin(t.storage)
  self.pinned[#self.pinned + 1] = t.storage
end

---Whether the call so far has made t. It has not if it wrote only a part of an older tensor.
---@param t Tensor
---@return boolean
function Recording:made(t)
  local written = 0
  for _, output in ipairs(self.outputs) do
    if tensor.overlaps(t, output) then written = written + tensor.count(output) end
  end
  return written >= tensor.count(t) or t.storage.serial > self.serial and written > 0 or among.overlaps(t, self.empties)
end

---@param t Tensor
function Recording:note_read(t)
  if not self:made(t) and not among.same(t, self.sources) then self.sources[#self.sources + 1] = t end
end

---@param call Call
---@param choice Choice
function Recording:note(call, choice)
  for _, input in ipairs(call.inputs) do
    self:pin(input)
    if not among.same(input, call.overwrites or {}) then self:note_read(input) end
  end
  for _, output in ipairs(call.outputs) do
    self:pin(output)
    if not among.same(output, self.outputs) then self.outputs[#self.outputs + 1] = output end
  end
  self.jobs[#self.jobs + 1] = { call = call, choice = choice }
  self.flops, self.opaque = self.flops + call.flops, self.opaque or call.op.opaque or false
end

---@param fn function
---@param log Journal
---@param run fun(call: Call, choice: Choice)
function Recording:fill(fn, log, run)
  local written, outer, hooks = {}, storage.hooks.transfer, {}
  function hooks.empty(t)
    bits.poison(t)
    self:pin(t)
    self.empties[#self.empties + 1] = t
  end
  function hooks.transfer(op, direction)
    if outer then outer(op, direction) end
    self.used_host = true
  end
  self.returned = results.of(storage.watch(hooks, dispatch.under, function(call)
    local choice = dispatch.choose(call)
    log:note(call)
    self:note(call, choice)
    guard.poison_stale(call, written)
    run(call, choice)
  end, fn))
  for _, t in ipairs(results.tensors(self.returned)) do
    self:pin(t)
    self:note_read(t)
  end
  self.results = self:snapshot()
end

---Calls fn once. Its tensors stay allocated until the recording is released.
---@param fn function
---@param log Journal is told of each call
---@param run fun(call: Call, choice: Choice) launches each call
---@return Recording
function recording.capture(fn, log, run)
  local self = setmetatable({ jobs = {}, results = {}, sources = {}, outputs = {}, empties = {}, pinned = {},
    flops = 0, opaque = false, used_host = false, serial = storage.serial() }, Recording)
  local ran, problem = pcall(self.fill, self, fn, log, run)
  if ran then return self end
  self:release()
  error(problem, 0)
end

function Recording:release()
  results.free(self.results)
  for _, held in ipairs(self.pinned) do storage.unpin(held) end
  self.pinned = {}
end

---Copies of what the returned tensors hold now.
---@return Returned
function Recording:snapshot() return results.map(self.returned, bits.clone) end

---Runs the jobs on whatever the tensors hold, as a timed replay does.
function Recording:launch()
  for _, job in ipairs(self.jobs) do dispatch.launch(job.call, job.choice) end
end

---Runs the jobs on outputs that hold no answer, and then puts back all that they wrote.
---@param finish? fun(): Returned runs before that, in place of taking a snapshot
---@return Returned
function Recording:replay(finish)
  return journal.keep(function(log)
    for _, t in ipairs(self.empties) do
      log:save(t)
      bits.poison(t)
    end
    local written = {}
    for _, job in ipairs(self.jobs) do
      log:note(job.call)
      guard.poison_stale(job.call, written)
      dispatch.launch(job.call, job.choice)
    end
    return finish and finish() or self:snapshot()
  end, true)
end

---The results with nothing rounded on the way: each op's reference runs on float64 copies of the tensors.
---@return Returned? exact nil if an op has no reference
function Recording:replay_exactly()
  if self.opaque then return nil end
  local copies = {}
  local function widen(t)
    if not copies[t.storage] then
      local whole = bits.whole(t)
      copies[t.storage] = dtype.is_float[t.dtype] and t.dtype ~= "f64" and whole:to "f64" or whole:clone()
      whole:free()
    end
    return tensor.view(copies[t.storage], t.dims, t.pitches, t.offset)
  end
  for _, job in ipairs(self.jobs) do
    local inputs, outputs = {}, {}
    for i, input in ipairs(job.call.inputs) do inputs[i] = widen(input) end
    for i, output in ipairs(job.call.outputs) do outputs[i] = widen(output) end
    dispatch.launch(dispatch.with_tensors(job.call, inputs, outputs), { backend = "reference" })
  end
  return results.map(self.returned, widen)
end

---Whether it reads some of the same memory as an input.
---@param t Tensor
---@return boolean
function Recording:reads(t) return among.overlaps(t, self.sources) end

---@param t Tensor
---@return boolean
function Recording:writes(t) return among.overlaps(t, self.outputs) end

return recording

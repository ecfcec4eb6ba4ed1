-- T.capture: runs a function once, and gives one that launches the same ops again, on a GPU as one CUDA graph.
local dispatch = require "tilua.ops.dispatch"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local finally = require "tilua.base.finally"
local native = require "tilua.base.native"
local options = require "tilua.base.options"
local shallow_copy = require "tilua.base.shallow_copy"
local storage = require "tilua.tensor.storage"

local C = native.C

---What must be given back when the replaying function goes. It refers to no Capture, so that one can be collected.
---@alias Holdings { pinned: table<Storage, boolean>, graph: ffi.cdata*? }

---@class Capture
---@field jobs Job[]
---@field on table<Device, Job[]> the same, by device
---@field written table<Storage, boolean>
---@field serial integer of the newest storage that is older
---@field holdings Holdings
---@field guard ffi.cdata* its finalizer gives them back
local Capture = {}
Capture.__index = Capture

local capture = {}

---@param holdings Holdings
local function give_back(holdings)
  if holdings.graph then C.tl_graph_free(holdings.graph) end
  for held in pairs(holdings.pinned) do storage.unpin(held) end
  holdings.graph, holdings.pinned = nil, {}
end

---@return Capture
local function new_capture()
  local holdings = { pinned = {} }
  local guard = ffi.gc(ffi.new "char[1]", function() give_back(holdings) end)
  local self = { jobs = {}, on = { cpu = {}, gpu = {} }, written = {}, holdings = holdings, guard = guard,
    serial = storage.serial() }
  return setmetatable(self, Capture)
end

---@param held Storage
function Capture:pin(held)
  if not self.holdings.pinned[held] then storage.pin(held) end
  self.holdings.pinned[held] = true
end

---@param call Call
---@return Job
function Capture:add(call)
  local job = { call = call, choice = dispatch.choose(call) }
  for _, input in ipairs(call.inputs) do self:pin(input.storage) end
  for _, output in ipairs(call.outputs) do
    if output.storage.from_list and output.storage.serial > self.serial then
      errors.raise("capture: %s writes a tensor that T.tensor made inside the function, and a replay would not make it "
        .. "again; write to its clone", call.op.name)
    end
    self:pin(output.storage)
    self.written[output.storage] = true
  end
  table.insert(self.jobs, job)
  table.insert(self.on[call.device], job)
  return job
end

---@param jobs Job[]
local function launch_each(jobs)
  for _, job in ipairs(jobs) do dispatch.launch(job.call, job.choice) end
end

---The graph names the workspaces that are allocated meanwhile, so those are kept too.
function Capture:record()
  if self.holdings.graph or #self.on.gpu == 0 then return end
  local graph = ffi.new "tl_graph*[1]"
  finally(function() C.tl_graph_abandon(native.gpu) end, function()
    native.check(C.tl_graph_record(native.gpu), "capture")
    storage.watch({ allocated = function(workspace) self:pin(workspace) end }, launch_each, self.on.gpu)
    native.check(C.tl_graph_finish(native.gpu, graph), "capture")
    self.holdings.graph = graph[0]
  end)
end

---A mode sees the ops one by one, each with the backend and the config that were captured. On the CPU there was no
---choice, and a mode may be planning for a card.
function Capture:show_to_mode()
  for _, job in ipairs(self.jobs) do
    local call = shallow_copy(job.call)
    call.config = job.choice.config or call.config
    dispatch.with_defaults({ backend = call.device == "gpu" and job.choice.backend or nil }, dispatch.run, call)
  end
end

function Capture:replay()
  if dispatch.mode() then return self:show_to_mode() end
  self:record()
  launch_each(self.on.cpu)
  if self.holdings.graph then native.check(C.tl_graph_launch(native.gpu, self.holdings.graph), "capture") end
  for held in pairs(self.written) do held.version = held.version + 1 end
end

---What T.tensor makes is a constant, like the list that it comes from.
---@param op string
---@param direction "read"|"write"
local function refuse_transfer(op, direction)
  if op == "tensor" then return end
  errors.raise("capture: the function %ss a tensor on the host, in %s; only ops can be replayed, so do that outside it",
    direction, op)
end

---@param ... any
---@return table
local function pack(...) return { n = select("#", ...), ... } end

---@param fn function
---@param o nil
---@return function replay
function capture.capture(fn, o)
  options.none("capture", o)
  dispatch.expect_function("capture", fn)
  local self, outer = new_capture(), dispatch.mode()
  local function run(call)
    local job = self:add(call)
    if outer then return outer(call) end
    dispatch.launch(call, job.choice)
  end
  local results = pack(storage.watch({ transfer = refuse_transfer, blind = true }, dispatch.under, run, fn))
  if not outer then self:record() end
  return function(...)
    if select("#", ...) > 0 then
      errors.raise "capture: a captured function takes no arguments; change its tensors in place, with t:copy"
    end
    self:replay()
    return unpack(results, 1, results.n)
  end
end

return capture

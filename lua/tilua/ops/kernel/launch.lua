-- One launch of a user's kernel, as an op: so it is guarded, timed, explained and logged like any other.
local arguments = require "tilua.ops.kernel.arguments"
local device = require "tilua.tensor.device"
local dispatch = require "tilua.ops.dispatch"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local geometry = require "tilua.ops.kernel.geometry"
local native = require "tilua.base.native"
local options = require "tilua.base.options"
local program = require "tilua.ops.kernel.program"
local shallow_copy = require "tilua.base.shallow_copy"
local shape = require "tilua.tensor.shape"
local tensor = require "tilua.tensor"

local C = native.C

---@class KernelCall: Call
---@field program Program
---@field geometry any a tl_geometry, or nil for an empty grid
---@field threads integer of a block
---@field arguments Argument[]
---@field partial? boolean
---@field places table<integer, integer> for each argument that has a tensor, where that stands in `inputs`

local read_options = options.reader("launch", { "grid", "block", "cluster", "shared", "flops", "bytes", "partial" })

---@param list Tensor[]
---@param t Tensor
---@return integer place where t stands, having been added if need be
local function place_in(list, t)
  for i, other in ipairs(list) do
    if tensor.same(other, t) then return i end
  end
  list[#list + 1] = t
  return #list
end

---Every tensor is an input, since a kernel need not write all of what it writes to. Fills in the call's tensors and its
---default byte count.
---@param call KernelCall
---@param partial boolean?
local function add_tensors(call, partial)
  local read = {}
  for i, argument in ipairs(call.arguments) do
    local t, parameter = argument.tensor, call.program.parameters[i]
    if t then
      if t.device ~= "gpu" then
        errors.raise('%s: the kernel\'s argument %d is on the CPU; move it with t:to("gpu")', call.op.name, i)
      end
      call.places[i] = place_in(call.inputs, t)
      if parameter.reads then place_in(read, t) end
      if parameter.writes then place_in(call.outputs, t) end
    end
  end
  for _, t in ipairs(read) do call.bytes = call.bytes + tensor.bytes(t) end
  for _, output in ipairs(call.outputs) do
    local whole = not partial
    for _, t in ipairs(read) do whole = whole and not tensor.overlaps(t, output) end
    call.bytes, call.overwrites[#call.overwrites + 1] = call.bytes + tensor.bytes(output), whole and output or nil
  end
end

---Waiting for the kernel pins a fault on it, and flushes what it prints.
---@param call KernelCall
local function run(call)
  if not call.geometry then return end
  local pointers, values = ffi.new("void*[?]", #call.arguments + 1), {}
  for i, argument in ipairs(call.arguments) do
    values[i] = arguments.value(argument, call.inputs[call.places[i]])
    pointers[i - 1] = ffi.cast("void*", values[i])
  end
  local status = C.tl_kernel_launch(call.program.handle, call.geometry, pointers)
  native.keep(values)
  native.check(status == 0 and C.tl_kernel_wait(call.program.handle) or status, call.op.name)
end

---@param call KernelCall
---@return KernelCall
local function instrument(call)
  local copy = shallow_copy(call)
  copy.program = program.instrumented(call.program)
  geometry.vet_threads(call.op.name, call.threads, copy.program)
  return copy
end

---@return string
local function own() return "own" end

---@param built Program
---@param origin string[] for T.explain
---@param o table
---@param ... any the kernel's arguments
return function(built, origin, o, ...)
  local name, gpu, absence = built.name, device.gpu()
  o = read_options(o)
  local sizes, threads = geometry.parse(name, o)
  if gpu then program.load(built) end
  local bound = built.parameters and arguments.bind(name, built.parameters, ...)
  if not gpu then errors.raise("%s: a kernel needs a GPU to run on: %s", name, absence) end
  geometry.vet_threads(name, threads, built)
  local call = {
    op = { name = name, backend = own, opaque = true, launch = run, instrument = instrument,
      describe = function() return origin end },
    device = "gpu", inputs = {}, outputs = {}, overwrites = {}, partial = o.partial, bytes = 0,
    flops = options.number(name, "flops", shape.number(o.flops) or o.flops, 0, 2 ^ 80) or 0,
    program = built, geometry = sizes, threads = threads, arguments = bound, places = {},
  }
  add_tensors(call, options.typed(name, "partial", o.partial, "boolean"))
  call.bytes = options.number(name, "bytes", shape.number(o.bytes) or o.bytes, 0, 2 ^ 80) or call.bytes
  dispatch.run(call)
end

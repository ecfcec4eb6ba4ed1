-- k:info(): what a user's kernel takes of a multiprocessor. Only ptxas knows the spills, and only the driver the
-- occupancy; either knows the rest.
local device = require "tilua.tensor.device"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local geometry = require "tilua.ops.kernel.geometry"
local native = require "tilua.base.native"
local nvrtc = require "tilua.ops.kernel.nvrtc"
local options = require "tilua.base.options"
local program = require "tilua.ops.kernel.program"

local C = native.C

local WARP = 32

---@alias BlockOptions { block: integer|integer[]|nil, cluster: integer|integer[]|nil, shared: integer? }

---@class KernelInfo
---@field name string
---@field registers integer of one thread
---@field spills? integer bytes that its code stores for want of registers
---@field spill_loads? integer bytes that it loads back
---@field stack integer bytes of local memory of one thread
---@field shared integer bytes of one block, static and dynamic
---@field block? integer the threads that the next two are for
---@field blocks_per_sm? number
---@field occupancy? number the share of the card's warps that it can keep resident
local Info = { __name = "kernel's info" }

---@param self KernelInfo
---@return string
function Info.__tostring(self)
  local lines = { "kernel " .. self.name }
  local function add(label, text) lines[#lines + 1] = ("  %-10s %s"):format(label, text) end
  add("registers", self.registers)
  add("spills", self.spills and ("%d bytes stored, %d loaded"):format(self.spills, self.spill_loads)
    or "known only for CUDA source")
  add("stack", self.stack .. " bytes")
  add("shared", self.shared .. " bytes")
  add("occupancy", self.occupancy and ("%.0f%%, in blocks of %d threads, %.3g to a multiprocessor"):format(
    100 * self.occupancy, self.block, self.blocks_per_sm) or "known only on a GPU that runs it")
  return table.concat(lines, "\n")
end

---The kernel's part of the report, which takes in the functions that it calls.
---@type table<Program, string>
local reports = setmetatable({}, { __mode = "k" })

---@param built Program
---@return string
local function report_on(built)
  if reports[built] then return reports[built] end
  local ENTRY, report = "Compiling entry function '", nvrtc.report("info", assert(built.recipe))
  local start = report:find(ENTRY .. built.symbol .. "'", 1, true)
  if not start then errors.raise("info: ptxas has reported nothing on %s", built.name) end
  reports[built] = report:sub(start --[[@as integer]], report:find(ENTRY, start + 1, true) or -1)
  return reports[built]
end

---@param info table
---@param report string
local function add_compilers_figures(info, report)
  local function sum(unit)
    local total = 0
    for figure in report:gmatch("(%d+) " .. unit) do total = total + tonumber(figure) end
    return total
  end
  info.registers, info.shared = sum "registers", sum "bytes smem"
  info.spills, info.spill_loads = sum "bytes spill stores", sum "bytes spill loads"
  info.stack = math.max(sum "bytes cumulative stack", tonumber(report:match "(%d+) bytes stack frame") or 0)
end

---@param info table
---@param built Program that has been loaded
local function add_drivers_figures(info, built)
  local usage = ffi.new "tl_kernel_usage" --[[@as any]]
  native.check(C.tl_kernel_read_usage(built.handle, usage), "info")
  info.registers, info.stack, info.shared = usage.registers, usage.stack, usage.shared
end

---@param info table
---@param built Program that has been loaded
---@param sizes any a tl_geometry
---@param threads integer
local function add_occupancy(info, built, sizes, threads)
  local gpu, blocks = assert(device.gpu()), ffi.new "int[1]"
  geometry.vet_threads("info", threads, built)
  native.check(C.tl_kernel_resident_blocks(built.handle, sizes, blocks), "info")
  info.block, info.blocks_per_sm = threads, blocks[0] / gpu.sms
  info.occupancy = info.blocks_per_sm * math.ceil(threads / WARP) * WARP / gpu.sm_threads
end

---@param arch string? that the user named
---@return boolean
local function runs_here(arch)
  local gpu = device.gpu()
  return gpu ~= nil and (not arch or tonumber(arch:match "%d+") == gpu.capability)
end

local read_options = options.reader("info", { "block", "cluster", "shared" })

---@param built Program
---@param arch string? that the user named
---@param given any
---@return KernelInfo
return function(built, arch, given)
  local o, info, on_gpu = read_options(given), { name = built.name }, runs_here(arch)
  if on_gpu then program.load(built) end
  local sizes, threads = geometry.parse("info",
    { block = o.block or built.most_threads or 1, cluster = o.cluster, grid = o.cluster or 1, shared = o.shared })
  if built.recipe then
    add_compilers_figures(info, report_on(built))
  elseif on_gpu then
    add_drivers_figures(info, built)
  else
    errors.raise("info: %s is compiled already, so only a GPU's driver can describe it; give its source", built.file)
  end
  if on_gpu then add_occupancy(info, built, sizes, threads) end
  info.shared = info.shared + sizes.shared
  return setmetatable(info, Info)
end

-- A user's kernel as it was at one moment: its code, its parameters and, once it is needed there, its place on the GPU.
local compiler = require "tilua.ops.kernel.compiler"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local native = require "tilua.base.native"
local ptx = require "tilua.ops.kernel.ptx"
local source = require "tilua.ops.kernel.source"

local C = native.C

---@class Program
---@field name string
---@field source Source
---@field file string
---@field symbol string
---@field image string a cubin, or PTX
---@field ptx? string nil for a cubin
---@field recipe? Recipe if it was compiled here
---@field snapshot Snapshot what it was made from
---@field parameters? Parameter[] known for a cubin only once it is loaded
---@field handle? any the tl_kernel
---@field most_threads? integer

local program = {}

local ElfHeader = ffi.typeof [[const struct {
  char magic[4], bits, rest[11]; uint16_t type, machine; uint32_t version; uint64_t entry, segments, sections;
  uint32_t flags; uint16_t size, segment_bytes, segment_count, section_bytes, section_count, names;
}*]]
local ELF_HEADER_BYTES, CUDA_MACHINE = 64, 190

---The driver is not told an image's size, and would read past the end of one that was cut short.
---@param file string
---@param image string
local function vet_cubin(file, image)
  local header = ffi.cast(ElfHeader, image) --[[@as any]]
  if #image < ELF_HEADER_BYTES or image:sub(1, 5) ~= "\127ELF\2" or header.machine ~= CUDA_MACHINE then
    errors.raise("kernel: %s is not a cubin; make one with nvcc -cubin", file)
  end
  local needed = math.max(tonumber(header.segments) + header.segment_bytes * header.segment_count,
    tonumber(header.sections) + header.section_bytes * header.section_count)
  if needed > #image then errors.raise("kernel: %s is cut short: it has %d bytes of %.0f", file, #image, needed) end
end

---@param from Source
---@param name string
---@param flags string[]
---@return Program
function program.build(from, name, flags)
  local text, snapshot = source.read(from, flags)
  local built = { name = name, source = from, file = from.file, symbol = name, image = text, snapshot = snapshot }
  if from.kind == "cubin" then
    vet_cubin(from.file, text)
    return built
  end
  if from.kind == "cuda" then
    built.recipe = { text = text, file = from.file, kernel = name, flags = flags }
    local compiled = compiler.compile("kernel", built.recipe, source.joined(snapshot))
    built.image, built.symbol, text = compiled.cubin, compiled.symbol, compiled.ptx
  end
  built.ptx, built.parameters = text, ptx.parameters(text, built.symbol)
  if not built.parameters then
    local kernels = table.concat(ptx.kernels(text), ", ")
    errors.raise("kernel: %s has no kernel %s; it has %s", from.file, name, kernels ~= "" and kernels or "none")
  end
  return built
end

---The driver knows only the sizes.
---@param handle any
---@return Parameter[]
local function parameters_from_driver(handle)
  local parameters = {}
  for i = 1, math.huge do
    local bytes = tonumber(C.tl_kernel_parameter_bytes(handle, i - 1))
    if bytes == 0 then break end
    parameters[i] = { bytes = bytes, reads = true, writes = true }
  end
  return parameters
end

---One tl_kernel for each function, since it mirrors what the driver has been told. The names live as long as they do.
---@type table<string, { handle: any, name: string }>
local loaded = {}

---Puts the program on the GPU, unless it is there.
---@param built Program
function program.load(built)
  if built.handle then return end
  local op = "kernel: " .. built.file
  local module, threads = compiler.load(op, built.image), ffi.new "int[1]"
  local key = module .. " " .. built.symbol
  loaded[key] = loaded[key] or { handle = ffi.new("tl_kernel", { name = built.name }), name = built.name }
  local handle = loaded[key].handle
  if C.tl_module_find_kernel(native.gpu, module, built.symbol, handle) ~= 0 then
    errors.raise('%s: %s. In a cubin a kernel goes by its symbol, which is mangled unless it is extern "C"', op,
      ffi.string(C.tl_error()))
  end
  native.check(C.tl_kernel_most_threads(handle, threads), op)
  built.handle, built.most_threads = handle, threads[0]
  built.parameters = built.parameters or parameters_from_driver(handle)
end

---A loaded copy with its timeline's marks compiled in, or the program itself if it came compiled.
---@param built Program
---@return Program
function program.instrumented(built)
  local recipe = built.recipe
  if not recipe then return built end
  local copy = program.build(built.source, built.name, { "-DTL_TIMELINE", unpack(recipe.flags) })
  program.load(copy)
  return copy
end

return program

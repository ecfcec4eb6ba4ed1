-- k:info(), k:ptx() and k:sass().
local T = require "tilua"
local cli = require "tests.support.cli"
local compiler = require "tilua.ops.kernel.compiler"
local contains = require "tests.support.contains"
local device = require "tilua.tensor.device"
local nvrtc = require "tests.support.nvrtc"
local test = require "tilua.test"

-- The bounds of `crowded` leave each thread 32 registers, for 96 live values. `indexed` has an array and no spill.
local SOURCE = [[
__device__ __noinline__ void reverse(volatile float* x) {
  float held[96];
  for (int i = 0; i < 96; i++) held[i] = x[i];
  for (int i = 0; i < 96; i++) x[i] = held[95 - i];
}
extern "C" __global__ void __launch_bounds__(1024, 2) crowded(float* x) { reverse(x); }
extern "C" __global__ void indexed(float* x, int n) {
  float held[400];
  for (int i = 0; i < n; i++) held[i] = x[i];
  x[0] = held[n / 2];
}
template <int N> __global__ void staged(float* x) {
  __shared__ float stage[N];
  stage[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = stage[7];
}
]]

local PTX = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry idle() { ret; }\n"

local function kernel(name)
  nvrtc.needed()
  return T.kernel(SOURCE, name, { arch = not device.gpu() and "sm_90a" or nil })
end

local function cubin_file() return cli.write(cli.folder() .. "/k.cubin", compiler.cubin("test", SOURCE)) end

local function sass_of(k)
  local found, listing = pcall(k.sass, k)
  if not found and listing:find "neither on the PATH" then test.skip "needs nvdisasm" end
  return assert(found and listing, listing)
end

test("each kernel of a source has its own figures, and a local array is no spill", function()
  local staged, indexed = kernel("staged<300>"):info(), kernel("indexed"):info()
  test.equal({ staged.shared, staged.stack, staged.spills, staged.spill_loads }, { 1200, 0, 0, 0 })
  test.equal({ indexed.shared, indexed.stack, indexed.spills }, { 0, 1600, 0 })
  test.ok(staged.registers >= 4 and staged.registers <= 32, staged.registers)
  contains(tostring(staged), "shared     1200 bytes")
end)

test("spills are counted, in the functions that a kernel calls too, and again on a second look", function()
  nvrtc.needed()
  for _ = 1, 2 do
    local info = T.kernel(SOURCE, "crowded", { arch = "sm_80" }):info()
    test.equal(info.registers, 32)
    test.ok(math.min(info.spills, info.spill_loads, info.stack) >= 4 * (96 - 32), tostring(info))
  end
end)

test("dynamic shared memory is added, and mistakes are refused", function()
  local k = kernel "staged<300>"
  test.equal(k:info { shared = 800 }.shared, 2000)
  test.raises(function() k:info { blok = 32 } end, 'did you mean "block"')
  test.raises(function() k:info { block = 2000 } end, "info: block.x must be")
  test.raises(function() k:info(256) end, "info: expected a table of options")
  for _, method in ipairs { "info", "ptx", "sass" } do test.raises(k[method], "as in k:" .. method) end
end)

test("the PTX is the compiler's or the user's own, and follows the file", function()
  nvrtc.needed()
  local path = cli.write(cli.folder() .. "/k.cu", nvrtc.SCALE)
  local k = T.kernel(path, "scale", { defines = { SCALE = 3 } })
  test.ok(k:ptx():find "%.entry scale%(.*0f40400000", k:ptx())
  cli.write(path, "#undef SCALE\n#define SCALE 5\n" .. nvrtc.SCALE)
  contains(k:ptx(), "0f40A00000")
  test.raises(function() T.kernel(cubin_file(), "indexed"):ptx() end, "is a cubin")
end)

test("a kernel given as PTX has no machine code to show", function()
  local k = T.kernel(PTX, "idle")
  test.equal(k:ptx(), PTX)
  test.raises(function() k:sass() end, "is PTX")
  if not device.gpu() then test.raises(function() k:info() end, "only a GPU's driver") end
end)

test("the SASS is that kernel's alone, with the source's lines", function()
  local staged, indexed = sass_of(kernel "staged<300>"), sass_of(T.kernel(cubin_file(), "indexed"))
  test.ok(staged:find "STS.*BAR%.SYNC.*LDS.*EXIT" and not staged:find "STL", staged)
  test.ok(staged:find 'inspect%.t", line 26\n[^\n]*BAR%.SYNC', staged)
  test.ok(indexed:find "STL.*LDL" and not indexed:find "BAR%.SYNC", indexed)
end)

test("a disassembler that is missing says how to get it, and one that fails says why", function()
  nvrtc.needed()
  local folder = cli.folder()
  local code = ("T.kernel(%q, 'indexed'):sass()"):format(cubin_file())
  local call = { "-e", code, env = { PATH = "", CUDA_HOME = folder } }
  test.ok(cli.run(call).err:find "^tilua: %(command line%):1: sass: .*Install .*cuda%-nvdisasm")
  os.execute("mkdir " .. cli.quote(folder .. "/bin"))
  os.execute("chmod +x " .. cli.quote(cli.write(folder .. "/bin/nvdisasm", "#!/bin/sh\necho too old >&2; exit 1\n")))
  contains(cli.run(call).err, "k.cubin: too old")
end)

test("occupancy is that of the block that is named, or of the latest launch", function()
  test.needs_gpu()
  local k, gpu = kernel "staged<1024>", device.gpu()
  test.equal(k:info().block, 1024)
  test.equal(k:info { block = 256 }.occupancy, 1)
  k:launch({ grid = 1, block = 64, shared = gpu.shared_bytes - 4096 }, T.zeros({ 64 }, "f32"))
  local info = k:info()
  test.equal({ info.block, info.shared, info.blocks_per_sm, info.occupancy },
    { 64, gpu.shared_bytes, 1, 64 / gpu.sm_threads })
  test.raises(function() k:info { shared = gpu.shared_bytes } end, "a block can have")
end)

test("the driver's figures for a cubin are the compiler's for its source", function()
  test.needs_gpu()
  local compiled, loaded = kernel("indexed"):info(), T.kernel(cubin_file(), "indexed"):info()
  test.equal({ loaded.registers, loaded.stack, loaded.shared, loaded.occupancy, loaded.spills },
    { compiled.registers, 1600, 0, compiled.occupancy })
end)

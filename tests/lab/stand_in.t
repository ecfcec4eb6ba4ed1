-- The CPU never stands in silently for a GPU that is there. The driver here is a mock, built for each test.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"
local lab = require "tests.support.lab"

if lab.shell("command -v cc").status ~= 0 then test.skip "needs a C compiler" end

local SUCCESS, OUT_OF_MEMORY, STUB_LIBRARY, DEVICE_UNAVAILABLE, NO_DEVICE, DRIVER_MISMATCH = 0, 2, 34, 46, 100, 803

local DRIVER = [[
int cuInit(unsigned flags) { return INIT; }
int cuDeviceGetCount(int* count) { *count = CARDS; return 0; }
int cuGetErrorString(int result, const char** text) { *text = "the mock refuses"; return 0; }
int refuse(void) { return REST; }
]]

---Every other entry point that tilua names, in each version that cuda.h may rename it to.
local function other_entries()
  local lines = {}
  for name in cli.read("src/gpu/driver.h"):gmatch "X%((cu[%w_]+)%)" do
    for _, suffix in ipairs(DRIVER:find(name .. "(", 1, true) and {} or { "", "_v2" }) do
      lines[#lines + 1] = ('int %s%s(void) __attribute__((alias("refuse")));\n'):format(name, suffix)
    end
  end
  return table.concat(lines)
end

---Runs tilua with no device named, on a driver whose cuInit gives `init`, and whose other calls give `rest`.
local function on_driver(init, cards, rest, ...)
  local folder = cli.folder()
  local source = cli.write(folder .. "/driver.c", DRIVER .. other_entries())
  local built = lab.shell(("cc -shared -fPIC -DINIT=%d -DCARDS=%d -DREST=%d -o %s/libcuda.so.1 %s"):format(init, cards,
    rest, folder, source))
  assert(built.status == 0, built.out)
  local env = { LD_LIBRARY_PATH = folder, TILUA_DEVICE = "" }
  return cli.run { "-e", "T.ones { 1 }; print(T.device())", env = env, ... }
end

local CAUSE = require("tilua").build:find "%.cpu$" and "this build has no kernels" or "the mock refuses"

test("a GPU that cannot be opened gives one warning that says why", function()
  for _, driver in ipairs { { DRIVER_MISMATCH, 0, 0 }, { OUT_OF_MEMORY, 1, 0 }, { SUCCESS, 1, DEVICE_UNAVAILABLE } } do
    local result = on_driver(unpack(driver))
    test.equal({ result.status, result.out }, { 0, "cpu\n" })
    test.ok(result.err:find "^warning: the GPU cannot be opened[^\n]*\n$", result.err)
    contains(result.err, CAUSE)
  end
end)

test("a machine with no GPU stays quiet", function()
  for _, init in ipairs { NO_DEVICE, STUB_LIBRARY, SUCCESS } do
    test.equal(on_driver(init, 0, 0), { status = 0, out = "cpu\n", err = "" }, init)
  end
end)

test("there is no warning when a device was named", function()
  test.equal(on_driver(SUCCESS, 1, DEVICE_UNAVAILABLE, "--device=cpu"), { status = 0, out = "cpu\n", err = "" })
  local result = on_driver(SUCCESS, 1, DEVICE_UNAVAILABLE, "--device=gpu")
  test.ok(result.status == 2 and result.err:find "^tilua: [^\n]*cannot be used[^\n]*\n$", result.err)
end)

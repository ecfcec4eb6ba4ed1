-- For tests that compile. Requiring this gives the test file a kernel cache of its own.
local cache = require "tilua.base.cache"
local cli = require "tests.support.cli"
local dispatch = require "tilua.ops.dispatch"
local ffi = require "ffi"
local native = require "tilua.base.native"
local test = require "tilua.test"

cache.folder = cli.folder()

local nvrtc = {}

function nvrtc.needed()
  if native.C.tl_nvrtc_open() == nil then test.skip "needs NVRTC" end
end

---What an H100 would compile for the call's last kernel: for its maps, or if `marked`, for a timeline.
function nvrtc.source_of(call, marked)
  call.card = native.C.tl_card_named("test", "H100")
  local source = ffi.new("char[?]", 2 ^ 16)
  local variant = call.op.foresee(call, dispatch.choose(call), marked).last.variant
  variant.write_source(variant, source, ffi.sizeof(source))
  return ffi.string(source)
end

---y[i] = SCALE * x[i] for i below n, where SCALE is 2 unless it is defined. END may be defined to spoil the bound.
nvrtc.SCALE = [[
#ifndef SCALE
#define SCALE 2
#endif
#ifndef END
#define END n
#endif
extern "C" __global__ void scale(const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < END) y[i] = SCALE * x[min(i, n - 1)];
}
]]

return nvrtc

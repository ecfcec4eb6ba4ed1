-- The build's guard against kernels that ptxas has quietly made slow.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"

if not io.open "src/make/vet_kernel.awk" then test.skip "needs the sources" end

local REPORT = [[
ptxas info    : Function properties for gemm
    0 bytes stack frame, %d bytes spill stores, %d bytes spill loads
ptxas info    : Used 168 registers, used 1 barriers
]]
local SERIALIZED = "ptxas info    : (C7515) Potential Performance Loss: wgmma.mma_async instructions are serialized\n"

local function vet(report, tuned)
  local path = cli.write(cli.folder() .. "/gemm.ptxas", report)
  return cli.output(("awk -v tuned=%d -f src/make/vet_kernel.awk %s; echo status $?"):format(tuned, cli.quote(path)))
end

test("a clean kernel passes in silence", function() test.equal(vet(REPORT:format(0, 0), 1), "status 0") end)

test("a spill fails a tuned kernel, by name, and no other", function()
  contains(vet(REPORT:format(40, 80), 1), "gemm:     0 bytes stack frame, 40 bytes spill stores, 80 bytes spill loads")
  contains(vet(REPORT:format(40, 80), 1), "status 1")
  test.equal(vet(REPORT:format(40, 80), 0), "status 0")
end)

test("serialized wgmmas fail", function() contains(vet(SERIALIZED .. REPORT:format(0, 0), 1), "status 1") end)

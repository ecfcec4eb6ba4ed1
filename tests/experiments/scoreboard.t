-- The scoreboard, at its quick sizes: every row runs and is checked, and none is judged.
local cli = require "tests.support.cli"
local test = require "tilua.test"

local function scoreboard(...)
  local folder = cli.folder()
  return cli.run { "run", cli.root .. "/experiments/scoreboard.lua", "--device", "cpu", cwd = folder,
    env = { XDG_CACHE_HOME = folder }, ... }
end

test("every row passes its check", function()
  if test.small then test.skip "it runs in a process of its own" end
  local result = scoreboard("rows=gemm ,x,softmax,offsets,SD,DD,memory")
  test.equal(result.status, 0, result.out .. result.err)
  test.ok(select(2, result.out:gsub(" checked\n", "")) > 70, result.out)
  test.ok(result.out:find "not judged.\n0 of 0 bars met\n$", result.out)
end)

test("a filter that matches no row is an error", function()
  local result = scoreboard("rows=no such row")
  test.equal(result.status, 1)
  test.ok(result.err:find "no row's name contains no such row", result.err)
end)

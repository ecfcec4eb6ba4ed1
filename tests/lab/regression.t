-- The suite that users copy, experiments/regression.lua.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"

local SUITE = "experiments/regression.lua"

test("it passes on the CPU, and skips what needs a GPU", function()
  local result = cli.run { "test", SUITE }
  test.equal({ result.status, select(2, result.out:gsub("# SKIP", "")) }, { 0, 2 }, result.out)
end)

test("a copy that fails says where, what it got and what it wanted", function()
  local copy = cli.write(cli.folder() .. "/copy.lua", (cli.read(SUITE):gsub("{ 39 }", "{ 40 }")))
  local result = cli.run { "test", copy }
  test.equal(result.status, 1)
  test.ok(result.out:find "^not ok 1 .-copy.lua:%d+: ", result.out)
  contains(result.out, "got 39, wanted 40")
end)

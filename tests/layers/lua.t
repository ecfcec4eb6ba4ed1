-- A folder of lua/tilua requires only itself and the folders before it, whether at its top or inside a function.
local test = require "tilua.test"
local native = require "tilua.base.native"

local ORDER = { "base", "layout", "tensor", "ops", "files", "modes", "report", "lab", "testing", "cli", "python" }
local TOP = { "init.lua", "test.lua" }

-- `T` is a table of lazy names from every folder. It ranks just below the command line, which hands it to scripts.
local rank = {}
for i, folder in ipairs(ORDER) do rank[folder] = i end
rank[""], rank.test = rank.cli - 0.5, rank.cli - 0.5

local function required_above(folder, source)
  local above = {}
  for module, target in source:gmatch "require[%s(,]*[\"'](tilua%.?([%w_]*)[%w_.]*)" do
    if not rank[target] or rank[target] > rank[folder] then above[#above + 1] = module end
  end
  return above
end

test("every module is in a known folder", function()
  test.equal(native.embedded_names "^lua/tilua/([^/]*)$", TOP)
  for _, folder in ipairs(native.embedded_names "^lua/tilua/([^/]*)/") do test.ok(rank[folder], folder) end
end)

test("no folder requires one above it", function()
  local paths, faults = native.embedded_names "^lua/tilua/[^/]*/.*", {}
  test.ok(#paths > 100)
  for _, path in ipairs(paths) do
    local above = required_above(path:match "^lua/tilua/([^/]*)", native.embedded(path))
    if above[1] then faults[path] = above end
  end
  test.equal(faults, {})
end)

test("each way to write a require is seen", function()
  local source = [[
    local a, b = require "tilua.base.json", require "tilua.modes.check"
    local function f(x) return require("tilua.files." .. x), pcall(require, 'tilua.lab.run'), require "tilua" end]]
  test.equal(required_above("ops", source), { "tilua.modes.check", "tilua.files.", "tilua.lab.run", "tilua" })
end)

-- The scripts in experiments/, run as a user would run them.
local T = require "tilua"
local cli = require "tests.support.cli"
local lab = require "tests.support.lab"
local test = require "tilua.test"

local TESTED_ELSEWHERE = {
  cost_model = true, generate = true, gpt2_mlp = true, regression = true, scoreboard = true, timeline = true,
}

-- Returns the lines of its log, all of which passed.
local function run(name, ...)
  local folder = cli.folder()
  local env = { XDG_CACHE_HOME = folder, TILUA_DEVICE = os.getenv "TILUA_DEVICE" or "cpu" }
  local result = cli.run { "run", ("%s/experiments/%s.lua"):format(cli.root, name), cwd = folder, env = env, ... }
  test.equal(result.status, 0, result.out .. result.err)
  local lines = lab.read(("%s/results/%s.jsonl"):format(folder, name))
  test.ok(#lines > 0, "it logs something")
  for _, line in ipairs(lines) do test.ok(line.ok and line.us > 0, line.variant) end
  return lines
end

local function saved(t)
  local path = cli.folder() .. "/t.npy"
  T.save(path, t)
  return path
end

for name in cli.output("ls experiments"):gmatch "([%w_]+)%.lua" do
  if not TESTED_ELSEWHERE[name] then
    test(name .. ".lua passes at its quick sizes", function()
      if test.small then test.skip "it runs in a process of its own" end
      run(name, "--quick")
    end)
  end
end

test("mlp.lua takes its tensors and their sizes from .npy files", function()
  local x, w, bias = saved(T.randn({ 5, 24 }, "f32")), saved(T.randn({ 10, 24 }, "f64")), saved(T.randn({ 10 }, "f16"))
  local line = run("mlp", "x=" .. x, "w=" .. w, "bias=" .. bias, "act=relu")[1]
  test.equal(line.params, { act = "relu", m = 5, n = 10, k = 24, x = x, w = w, bias = bias })
  test.close(line.tflops * line.us * 1e6, 2 * 5 * 10 * 24, { rtol = 1e-3 }, "the FLOPs are those of the files")
end)

test("mlp.lua draws the tensors that no file gives", function()
  local w = saved(T.randn { 10, 24 })
  test.equal(run("mlp", "w=" .. w, "m=7", "act=swiglu")[1].params, { act = "swiglu", m = 7, n = 10, k = 24, w = w })
end)

test("mlp.lua fails on files that do not fit, and names both shapes", function()
  local result = cli.run { "run", cli.root .. "/experiments/mlp.lua", "x=" .. saved(T.randn { 5, 24 }),
    "w=" .. saved(T.randn { 10, 16 }), cwd = cli.folder() }
  test.equal(result.status, 1)
  test.ok(result.err:find "24" and result.err:find "16", result.err)
end)

test("timeline.lua draws its two pictures", function()
  test.needs_gpu()
  if test.small then test.skip "it runs in a process of its own" end
  local folder = cli.folder()
  local result = cli.run { "run", cli.root .. "/experiments/timeline.lua", "--quick", "--device", "gpu", cwd = folder }
  test.equal(result.status, 0, result.out .. result.err)
  for _, name in ipairs { "product", "attention" } do
    test.ok(cli.read(("%s/timeline_%s.svg"):format(folder, name)):find ">multiply<", name)
  end
end)

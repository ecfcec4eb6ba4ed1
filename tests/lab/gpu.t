-- Experiments on a real card: timings steady enough to compare, and a fault that loses nothing.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"
local lab = require "tests.support.lab"

test.needs_gpu()
if test.small then test.skip "runs in other processes" end

local function on_gpu(project, ...) return project:run("--device", os.getenv "TILUA_DEVICE" or "gpu", ...) end

test("one build compared with itself 20 times is never slower, and 5% more work is", function()
  local project = lab.project [[
    local input = T.randn { 21, 2 ^ 22 }
    for i = 0, 21 do
      local part = input:slice { 0, i < 21 and 20 or 21 }
      T.flags.log = i .. ".jsonl"
      T.experiment { name = "e", case = function() return function() return part + part end end }
    end]]
  local result = on_gpu(project)
  test.equal(result.status, 0, result.err)
  for i = 1, 21 do
    local comparison = cli.run { "compare", "0.jsonl", i .. ".jsonl", cwd = project.folder }
    test.equal({ comparison.status, comparison.out:match "1 slower" }, i < 21 and { 0 } or { 1, "1 slower" },
      comparison.out)
  end
end)

test("a fault ends the sweep with exit 1, earlier results stay, and --resume runs the rest", function()
  local project = lab.project [[
    local stray = mock.op(mock.spoiled(function(out) mock.poke(out, 2 ^ 44, 1) end))
    T.experiment { name = "e", sweep = { m = { 1, 2, 3 } }, quick = { m = 9 }, baseline = "cublas",
      case = function(p) return p.m == 2 and function() return stray(x) end or tiny end }]]
  local result = on_gpu(project)
  test.equal(result.status, 1)
  contains(result.err, "a fault has left the GPU unusable")
  contains(result.out, "the cublas baseline is left out: no op here runs on it")
  test.equal(lab.column(project:lines(), "ok"), { true, false, false })
  contains(project:lines()[3].error, "not measured: the GPU faulted in tilua")
  local first = project:lines()[1]
  test.ok(first.device ~= "cpu" and first.driver and first.us > 0)
  test.equal(on_gpu(project, "--resume").status, 1)
  test.equal(lab.column(project:lines(), "m"), { 1, 2, 2, 3, 2, 2 })
end)

test("rel_error is measured on the card, and not against a baseline that was left out", function()
  local project = lab.project [[
    local a = T.ones({ 1000, 1000 }, "f32")
    T.experiment { name = "e", reference = "b", agree = false, case = function()
      return { a = function() return a * 5 end, b = function() return a * 4 end }
    end }
    T.experiment { name = "e", baseline = "cublas", case = function() return tiny end }]]
  test.equal(on_gpu(project).status, 0)
  local lines = project:lines()
  test.equal({ #lines, lines[1].metrics, lines[3].metrics }, { 3, { rel_error = 0.25 } })
end)

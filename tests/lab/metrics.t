-- Numbers beside the time: rel_error and the script's own metrics, in the log and the tables.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"
local lab = require "tests.support.lab"

---Runs variants `a` and `truth`, which return these expressions. `f` makes an f32 tensor inside an op.
local function run(a, truth, fields)
  local project = lab.project(([[
    local held = {}
    local function f(list)
      local key = table.concat(list, " ")
      held[key] = held[key] or mock.f32(list)
      return held[key] * 1
    end
    T.experiment { name = "e", sweep = { m = 7 }, case = function()
      return { a = function() return %s end, truth = function() return %s end }
    end, %s }]]):format(a, truth, fields))
  local result = project:run()
  local lines = project:lines()
  return lines[1], lines[2], result, project
end

local APART = "reference = 'truth', agree = false"

test("rel_error is the norm of the error over the reference's, which has none itself", function()
  local a, truth, result = run("f { 3, 4.5 }", "f { 3, 4 }", APART)
  test.equal({ a.metrics, truth.metrics }, { { rel_error = 0.1 }, { rel_error = 0 } })
  test.ok(result.out:find "rel_error +backend.*\na .* 0.1000 +reference", result.out)
end)

test("it is logged against a baseline, for a variant that fails too", function()
  local a = run("x * 1.0078125", "x:to 'f32' * 1", "baseline = 'truth', agree = { rtol = 0.01 }")
  test.equal({ a.ok, a.metrics }, { true, { rel_error = 2 ^ -7 } })
  a = run("x * 3", "x * 2", "baseline = 'truth'")
  test.equal({ a.ok, a.metrics }, { false, { rel_error = 0.5 } })
end)

test("the worst result counts, and infinities only where they differ", function()
  local function rel_error(a, truth) return run(a, truth, APART).metrics.rel_error end
  test.equal(rel_error("f { 1000 }, { y = f { 3 } }", "f { 1001 }, { y = f { 2 } }"), 0.5)
  test.equal(rel_error("f { -math.huge, 5 }", "f { -math.huge, 4 }"), 0.25)
  test.equal(rel_error("f { 1, 4 }", "f { -math.huge, 4 }"), "inf")
  test.equal({ rel_error("f { 0 }", "f { 0 }"), rel_error("f { 1 }", "f { 0 }") }, { 0, "inf" })
end)

test("there is none where nothing is compared", function()
  for _, case in ipairs {
    { "f { 1 }", "" }, { "f { 1 }", "baseline = 'truth', agree = false" }, { "f { 1, 2 }", APART },
  } do
    local a, truth = run(case[1], "f { 2 }", case[2])
    test.equal({ a.ok, a.metrics or false, truth.metrics or false }, { true, false, false }, case[2])
  end
end)

test("metrics gets the case, the variant's name and its results as they were returned", function()
  local a, truth = run("f { 1, 2 }, nil, { y = { f { 5 } } }", "f { 1, 3 }", APART .. [[,
    metrics = function(p, variant, first, second, third)
      if variant == "truth" then held.truth = first return end
      return { m = p.m, gap = (held.truth - first):sum(), inner = third.y[1]:sum(), rel_error = second or 9LL }
    end]])
  test.equal({ a.metrics, truth.metrics }, { { m = 7, gap = 1, inner = 5, rel_error = 9 }, { rel_error = 0 } })
end)

test("variants that share an output each get their own result", function()
  local project = lab.project [[T.experiment { name = "e", case = function()
    local out, y = T.zeros { 4 }, x * 2
    return { a = function() return out:copy(x) end, b = function() return out:copy(y) end }
  end, metrics = function(_, _, out) return { sum = out:sum() } end }]]
  project:run()
  test.equal(lab.column(project:lines(), "metrics"), { { sum = 4 }, { sum = 8 } })
end)

test("a mistake in metrics fails that variant alone, and says what it was", function()
  for returned, message in pairs {
    ["0.5"] = "metrics must give named numbers", ["{ 0.5 }"] = "name = number, got 1 = 0.5",
    ["{ norm = x }"] = 'got "norm" = a tensor', ["(error 'no such loss')"] = "no such loss",
  } do
    local a, truth, result = run("x + x", "x * 2",
      ("metrics = function(_, variant) if variant == 'a' then return %s end end"):format(returned))
    test.equal({ result.status, a.ok, truth.ok }, { 1, false, true })
    test.ok(a.error:find "^e.lua:%d+: ", a.error)
    contains(a.error, message)
  end
  test.raises(function() T.experiment { name = "e", case = print, metrics = {} } end, "metrics must be a function")
end)

test("T.record takes them, and what is not finite comes back", function()
  local project = lab.project "T.record { experiment = 'e', ok = true, metrics = { a = 0 / 0, b = -1 / 0, c = 3e-7 } }"
  project:run()
  test.ok(cli.run { "report", project.log }.out:find "\ntilua +nan +%-inf +3e%-07 +ok")
  test.raises(function() T.record { experiment = "e", ok = true, metrics = { a = "1" } } end, "record: a metric must")
end)

test("each table has a column for a metric, under a name that is text and is not taken", function()
  local path = lab.log { { metrics = { us = 1234567, m = 0.25, ["=<b>"] = 2, junk = {} } }, { params = { m = 2 } } }
  local function report(format) return cli.run { "report", path, "--format", format }.out end
  test.ok(report "table":find "=<b> +metrics.m +metrics.us +backend.* 2 +0.2500 +1234567 +hopper")
  contains(report "markdown", "| =&lt;b&gt; | metrics.m | metrics.us |")
  test.ok(report "csv":find ",time,error,'=<b>,metrics.m,metrics.us\n[^\n]*,2,0.25,1234567\n[^\n]*,,,\n$")
end)

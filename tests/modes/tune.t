-- The tuner picks the fastest config that is right.
local T = require "tilua"
local mock = require "tests.support.mock"
local stopwatch = require "tilua.modes.bench.stopwatch"
local test = require "tilua.test"
local tunable = require "tests.support.tunable"

local op, x = tunable.op, T.randn({ 16, 16 }, "f32")

local UNHURRIED = { seconds = 600 }

-- Samples are really taken, but their times are made from the config, so that a busy machine cannot change the winner.
local using = stopwatch.using
function stopwatch.using(name, cache, body)
  return using(name, cache, function(timer)
    local real = timer.sampler
    function timer.sampler(_, jobs, replays)
      local sample = real(timer, jobs, replays)
      return function()
        sample()
        return 10 * (1 + jobs[1].choice.config.passes)
      end
    end
    return body(timer)
  end)
end

local function run() return op(x) end

local function passes(o) return tunable.choice(op, x, o).config.passes end

test("configs lists the legal ones", function()
  test.equal({ unpack(T.configs(function() return op(x + 1) end)) },
    { { passes = 20 }, { passes = 0 }, { passes = 1 }, { passes = 2 } })
  test.raises(function() T.configs(function() op(op(x)) end) end, "it called mock, mock")
  test.raises(function() T.configs(function() end) end, "it called none")
end)

test("the fastest right config wins, and serves later calls of that problem alone", function()
  tunable.use_cache()
  local tunings = T.tune(function() op(op(x)) end, UNHURRIED)
  test.equal({ #tunings, tunings[1].config, tunings[1].tried, #tunings[1].rejected }, { 1, { passes = 2 }, 5, 2 })
  test.ok(tostring(tunings):find "too many registers" and tostring(tunings):find "never written")
  test.equal({ passes(), passes { config = "heuristic" }, passes { config = { passes = 3 } } }, { 2, 40, 3 })
  test.equal({ tunable.choice(run).why, T.tune(run)[1].cached, T.tune(run, { force = true })[1].cached },
    { "tuned", true, false })
  test.equal(tunable.choice(op, x:slice { 0, 8 }).why, "the default")
end)

test("a config that raises is named, wherever in the search it does", function()
  local function raising(when)
    local launches = 0
    local flaky = mock.op(function(out, input, config)
      launches = launches + (config.passes == 7 and 1 or 0)
      assert(config.passes ~= 7 or launches < when, "an illegal address")
      mock.right(out, input)
    end, {
      key = function() return "any" end,
      configs = function() return { { passes = 7 }, { passes = 9 } } end,
      configure = function(_, _, wanted) return { passes = wanted and wanted.passes or 7 }, "the default" end,
    })
    tunable.use_cache()
    local _, outcome = pcall(T.tune, function() flaky(x) end, UNHURRIED)
    return tostring(outcome), launches
  end
  local _, all = raising(math.huge)
  for _, when in ipairs { 1, 2, math.floor(all / 4), math.floor(all / 2), all - 1 } do
    local text = raising(when)
    test.ok(text:find "passes ?= ?7[^\n]*an illegal address", text)
  end
end)

test("changing a config that was shown does not change the winner", function()
  tunable.use_cache()
  T.tune(run, { seconds = 0 })[1].config.passes = 7
  tunable.choice(run).config.passes = 8
  test.equal(passes(), 40)
end)

test("a time limit leaves the later configs untried", function()
  tunable.use_cache()
  local tuning = T.tune(run, { seconds = 0 })[1]
  test.equal({ tuning.tried, tuning.config }, { 1, { passes = 40 } })
  test.raises(function() T.tune(run, { seconds = -1 }) end, "seconds must be")
end)

test("a slow first launch, as of a new map, is not counted in the time limit", function()
  tunable.use_cache()
  local native, launch, now = require "tilua.base.native", mock.right, 0
  local C = native.C
  native.C = setmetatable({ tl_seconds = function() return now end }, { __index = C })
  function mock.right(out, input)
    now = 5
    return launch(out, input)
  end
  local ran, tunings = pcall(T.tune, run, { seconds = 1 })
  native.C, mock.right = C, launch
  test.ok(ran, tunings)
  test.equal(tunings[1].config, { passes = 2 })
end)

test("tuning leaves updated tensors as they were, and a named config alone", function()
  tunable.use_cache()
  local total = T.ones({ 4 }, "f32")
  test.equal(#T.tune(function() op(mock.increment(total), { config = { passes = 3 } }) end), 0)
  test.equal(total:sum(), 4)
end)

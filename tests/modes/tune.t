-- The tuner picks the fastest config that is right, and its cache survives damage.
local T = require "tilua"
local cache = require "tilua.cache"
local cli = require "tests.support.cli"
local mock = require "tests.support.mock"
local test = require "tilua.test"
local tuned = require "tilua.tuned"

local x = T.randn({ 16, 16 }, "f32")

-- It copies `passes` times: 0 is fastest but wrong, 1 cannot launch, 2 is best, 40 is the default and 99 is illegal.
local op = mock.op(function(out, input, config)
  assert(config.passes ~= 1, "too many registers")
  for _ = 1, config.passes do mock.right(out, input) end
end, {
  key = function(call) return table.concat(call.inputs[1].dims, "x") end,
  configs = function() return { { passes = 99 }, { passes = 20 }, { passes = 0 }, { passes = 1 }, { passes = 2 } } end,
  configure = function(_, _, wanted)
    local passes = wanted and wanted.passes or 40
    assert(passes < 99, "too many passes")
    return { passes = passes }, "the default"
  end,
})

local function run() return op(x) end

local function passes(o) return T.explain(function() op(x, o) end)[1].config.passes end

local function use_cache(text)
  cache.folder = cli.folder()
  if text then
    os.execute("mkdir " .. cli.quote(cache.folder .. "/tuned"))
    cli.write(tuned.path(), text)
  end
  tuned.load()
end

test("configs lists the legal ones", function()
  test.equal({ unpack(T.configs(function() return op(x + 1) end)) },
    { { passes = 20 }, { passes = 0 }, { passes = 1 }, { passes = 2 } })
  test.raises(function() T.configs(function() op(op(x)) end) end, "it called mock, mock")
  test.raises(function() T.configs(function() end) end, "it called none")
end)

local line

test("the fastest right config wins, and serves later calls of that problem alone", function()
  use_cache()
  local tunings = T.tune(function() op(op(x)) end)
  test.equal({ #tunings, tunings[1].config, tunings[1].tried, #tunings[1].rejected }, { 1, { passes = 2 }, 5, 2 })
  test.ok(tostring(tunings):find "too many registers" and tostring(tunings):find "never written")
  test.equal({ passes(), passes { config = "heuristic" }, passes { config = { passes = 3 } } }, { 2, 40, 3 })
  test.equal({ T.explain(run)[1].why, T.tune(run)[1].cached }, { "tuned", true })
  test.equal(T.explain(function() op(x:slice { 0, 8 }) end)[1].why, "the default")
  line = cli.read(tuned.path())
end)

test("a time limit leaves the later configs untried", function()
  use_cache()
  local tuning = T.tune(run, { seconds = 0 })[1]
  test.equal({ tuning.tried, tuning.config }, { 1, { passes = 40 } })
  test.raises(function() T.tune(run, { seconds = -1 }) end, "seconds must be")
end)

test("a winner is read back from the file, past damage", function()
  use_cache("[1]\n\0\255\n" .. line:sub(1, 30) .. "\n" .. line .. line:sub(1, -9))
  test.equal(passes(), 2)
end)

test("stale entries are ignored, and tuned again", function()
  local stale = {
    line:gsub('"device":"', '"device":"another '), (line:gsub('"passes":2', '"passes":99')), line:sub(1, -9),
    (line:gsub('"passes":2', '"passes":"many"')), (line:gsub('"build":"', '"build":"older ')),
  }
  for _, text in ipairs(stale) do
    use_cache(text)
    test.equal(passes(), 40)
  end
  use_cache(table.concat(stale))
  test.equal(T.tune(run)[1].cached, false)
  use_cache(cli.read(tuned.path()))
  test.equal(passes(), 2)
end)

test("a second tuner's winners are kept", function()
  use_cache ""
  cli.write(tuned.path(), (line:gsub("16x16", "8x16")))
  T.tune(run, { force = true })
  use_cache(cli.read(tuned.path()))
  test.equal({ passes(), T.explain(function() op(x:slice { 0, 8 }) end)[1].why }, { 2, "tuned" })
end)

test("tuning leaves updated tensors as they were, and a named config alone", function()
  use_cache()
  local total = T.ones({ 4 }, "f32")
  test.equal(#T.tune(function() op(mock.increment(total), { config = { passes = 3 } }) end), 0)
  test.equal(total:sum(), 4)
end)

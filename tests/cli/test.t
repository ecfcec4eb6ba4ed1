-- tilua.test itself: that each assertion can fail, and what it then says.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"

local folder = cli.folder()

local function run(code, command)
  cli.write(folder .. "/a.t", 'local T, test = require "tilua", require "tilua.test"\n' .. code)
  return cli.run { command or "test", "a.t", cwd = folder }
end

test("passes, failures and skips make one TAP stream", function()
  local result = run [[
test("good", function() test.ok(true) end)
test("bad", function()
  test.equal(1, 2, "sum")
end)
test("absent # really", function() test.needs_gpu() end)
test.ok(true, "bare")]]
  assert(result.status == 1) -- plain assert: these tests must not lean on what they test
  assert(result.out == [[
ok 1 - good
not ok 2 - bad
#   a.t:4: sum: got 1, wanted 2
#     from a.t:3
ok 3 - absent \# really # SKIP needs a GPU
ok 4 - bare
1..4
]], result.out)
end)

test("a stack overflow is named as one, in a test and outside", function()
  for _ = 1, 20 do
    local out = run 'local function f() return 1 + f() end test("deep", f) f()'.out
    assert(select(2, out:gsub("stack overflow", "")) == 2, out)
  end
end)

for _, case in ipairs {
  { "test.ok(nil)", "got nil, wanted a true value" },
  { "test.equal(0.1 + 0.2, 0.3)", "got 0.30000000000000004, wanted 0.3" },
  { "test.equal('1', 1)", 'got "1", wanted 1' },
  { "test.equal({ 1, { x = 2 } }, { 1, { x = 3 } })", "at [2].x: got 2, wanted 3" },
  { "test.equal({ x = 1 }, {})", "at .x: got 1, wanted nil" },
  { "test.equal({ 1, 2 }, { 1 })", "got {1, 2}, wanted {1}" },
  { "test.equal(T.tensor { { 1, 2 } }, T.tensor { { 1, 3 } })", "at element (0, 1): got 2, wanted 3" },
  { "test.equal(T.tensor { 0 / 0 }, T.tensor { 0 })", "at element (0): got nan, wanted 0" },
  { "test.equal(T.zeros { 2, 3 }, T.zeros { 3, 2 })", "got shape (2, 3), wanted (3, 2)" },
  { "test.equal(T.tensor { 1, 2 }, { 1, 3 })", "got 2, wanted 3" },
  { "test.close(1.01, 1)", "got 1.01, wanted 1 within 1e-06" },
  { "test.close(0 / 0, 1, { atol = 9 })", "got nan, wanted 1" },
  { "test.close(1, math.huge)", "got 1, wanted inf" },
  { "test.close(T.tensor { 1, 2 }, T.tensor { 1, 3 })", "3" },
  { "test.ok(T.compare(T.tensor { 1, 2 }, T.tensor { 1, 3 }))", "3" },
  { "test.checks(function() end)", "check" },
  { "test.raises(function() end, 'x')", 'got no error, wanted an error containing "x"' },
  { "test.raises(function() error('a.c', 0) end, '...')", 'got the error "a.c", wanted an error containing "..."' },
  { "test.raises(nil, 'attempt')", "expected a function" },
} do
  test(case[1] .. " fails, saying where and why", function()
    local result = run(("test('t', function() %s end)"):format(case[1]))
    assert(result.status == 1, result.out)
    contains(result.out, "not ok 1 - t\n#   a.t:2: ")
    contains(result.out:match "a.t:2: (.*)", case[2])
  end)
end

test("what is equal passes", function()
  local result = run [[
local a, b = {}, {}
a.self, b.self = a, b
test.equal(a, b)
test.equal({ 0 / 0, 8LL }, { 0 / 0, 8 })
test.equal(T.tensor { 0 / 0, -0, 1 }, T.tensor({ 0 / 0, 0, 1 }, "f64"))
test.equal(T.tensor { { 1, 2 } }:t(), T.tensor { { 1 }, { 2 } })
test.equal(T.tensor { { 1, 2 } }, { { 1, 2 } })
test.close(1.01, 1, { rtol = 0.02 })
test.close(math.huge, math.huge)
test.close(T.tensor { 1, 2 }, T.tensor { 1, 2 })]]
  assert(result.status == 0 and result.out:find "1..8\n", result.out)
end)

test("a file fails if it breaks outside a test, or has none", function()
  for code, message in pairs { ["test.ok(1) error 'x'"] = "a.t:2: x", ["test.ok("] = "a.t:2:", [""] = "ran no test" } do
    local result = run(code)
    test.equal(result.status, 1)
    contains(result.out, message)
  end
end)

test("a skip outside a test skips the rest of that file only", function()
  cli.write(folder .. "/b.t", "require('tilua.test').ok(true, 'next')")
  run "test.skip 'not today' test.ok(false)"
  local result = cli.run { "test", "a.t", "b.t", cwd = folder }
  test.equal(result, { status = 0, out = "ok 1 - a.t # SKIP not today\nok 2 - next\n1..2\n", err = "" })
end)

test("a suite under `tilua run` gets its plan and its status", function()
  local result = run("test.ok(false)", "run")
  test.equal(result.status, 1)
  contains(result.out, "\n1..1\n")
end)

test("whatever tests and their children print becomes comments", function()
  local result = run [[
io.write "x"
test("one", function()
  print "not ok 7\n# a note"
  os.execute "printf 1..9"
end)
test("two", function() io.stdout:write(("y"):rep(1e5)) end)
kept = newproxy(true)
getmetatable(kept).__gc = function() io.write "Bail out!" end]]
  test.equal(result.status, 0)
  test.equal((result.out:gsub("# y+\n", "")),
    "# xnot ok 7\n# a note\n# 1..9\nok 1 - one\nok 2 - two\n1..2\n# Bail out!\n")
  test.equal(select(2, result.out:gsub("y", "")), 1e5)
  test.equal(run("test('t', function() io.write 'x' end) print 'z'", "run").out, "# x\nok 1 - t\nz\n1..1\n")
end)

test("os.exit keeps the plan, and hides no failure", function()
  for code, status in pairs {
    ["test.ok(false) os.exit(0)"] = 1, ["test.ok(false) os.exit(true, true)"] = 1, ["test.ok(false) os.exit()"] = 1,
    ["test.ok(false) test('t', os.exit)"] = 1, ["test.ok(false) os.exit(3)"] = 3, ["test.ok(true) os.exit(0)"] = 0,
  } do
    for _, command in ipairs { "test", "run" } do
      local result = run(code, command)
      test.equal({ result.status, result.out:match "\n(1%.%.%d)\n$" }, { status, "1..1" }, code)
    end
  end
  run "test.ok(true) os.exit(0)"
  local result = cli.run { "test", "a.t", "a.t", cwd = folder }
  test.equal(result.status, 1)
  contains(result.out, "not ok 2 - a.t\n#   the file did not run")
end)

-- The entry point: options, exit statuses, and how a script's errors look.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"

local folder = cli.folder()

test("-e runs each piece of code in order, with T loaded", function()
  test.equal(cli.run { "-e", "x = T.build", "-e", "print(x)" }, { status = 0, out = T.build .. "\n", err = "" })
end)

test("--version names the build", function()
  test.equal(cli.run { "--version" }.out, "tilua " .. T.build .. "\n")
  test.ok(T.build:find "^%d+%.%d+%.%d+%+%x+")
end)

test("--help lists every command", function()
  local result = cli.run { "--help" }
  test.equal(result.status, 0)
  for _, command in ipairs { "run", "test", "info", "help" } do contains(result.out, "\n   " .. command .. " ") end
end)

test("a wrong call exits 2 and says what is wrong", function()
  for _, case in ipairs {
    { { "frobnicate" }, "unknown command 'frobnicate'" },
    { { "tset" }, "'test'" },
    { { "--devcie", "cpu" }, "'--device'" },
    { { "-e" }, "requires an argument" },
    { { "run" }, "missing argument" },
    { { "run", "absent.lua" }, "absent.lua" },
    { { "run", folder }, "directory" },
    { { "test", "absent.t" }, "absent.t" },
    { { "-i", "absent.lua" }, "absent.lua" },
    { { "-i", "Makefile", "info" }, "-i cannot be used with info" },
    { { "help", "raisse" }, '"raises"' },
    { { "--device", "tpu", "-e", "" }, "tpu" },
    { { "info", "--device", "gpu:x" }, "gpu:x" },
    { { "-e", "", env = { TILUA_DEVICE = "tpu" } }, "tpu" },
  } do
    local result = cli.run(case[1])
    test.equal(result.status, 2, table.concat(case[1], " "))
    contains(result.err, case[2])
  end
end)

test("--device wins over TILUA_DEVICE", function()
  test.equal(cli.run { "--device", "cpu", "-e", "print(T.device())", env = { TILUA_DEVICE = "gpu:99" } }.out, "cpu\n")
end)

test("an error exits 1 and shows the user's calls, not tilua's", function()
  local script = cli.write(folder .. "/fails.lua", "local function f()\n  error('no')\nend\nprint 'before'\nf()\n")
  local err = ("tilua: %s:2: no\n  from %s:5\n"):format(script, script)
  test.equal(cli.run { "run", script }, { status = 1, out = "before\n", err = err })
end)

test("any failure of a script exits 1", function()
  for code, message in pairs {
    ["x = = 1"] = "(command line):1: unexpected symbol",
    ["error({})"] = "table",
    ["error()"] = "nil",
    ["local function f() return 1 + f() end f()"] = "stack overflow",
  } do
    local result = cli.run { "-e", code }
    test.equal(result.status, 1, code)
    contains(result.err, message)
  end
end)

test("a stack overflow is named as one, however deep the compiler let it go", function()
  for _ = 1, 20 do contains(cli.run { "-e", "local function f() return 1 + f() end f()" }.err, "stack overflow") end
end)

test("output that cannot be written exits 1", function()
  local line = ("(%s) 2>&1 >/dev/full; echo $?"):format(cli.command { "-e", "print(1)" })
  test.equal(cli.output(line), "tilua: cannot write to standard output\n1")
end)

test("a script reads the same with a BOM, CRLF or a #! line", function()
  local clean = "local text = [[a\nb]]\nio.write(text, ' ', debug.getinfo(1).currentline)\n"
  for _, start in ipairs { "\n", "\239\187\191\n", "#!/usr/bin/env tilua\n", "\239\187\191#!/usr/bin/env tilua\n" } do
    for _, newline in ipairs { "\n", "\r\n" } do
      local script = cli.write(folder .. "/saved.lua", (start .. clean):gsub("\n", newline))
      test.equal(cli.run { "run", script }.out, "a\nb 4")
    end
  end
end)

test("a script can require a module beside it, which cannot shadow one of tilua's", function()
  cli.write(folder .. "/neighbour.lua", "return 'found'")
  cli.write(folder .. "/dkjson.lua", "error 'shadowed'")
  local script = cli.write(folder .. "/main.lua", "print(require 'neighbour', require('dkjson').encode { 1 })")
  test.equal(cli.run { "run", script }.out, "found\t[1]\n")
end)

test("start-up loads no op", function()
  local code = "for name in pairs(package.loaded) do if name:find '^tilua' then print(name) end end"
  local result = cli.run { "-e", code, env = { TILUA_DEVICE = "" } }
  contains(result.out, "tilua.cli\n")
  test.ok(not result.out:find "tensor" and not result.out:find "dispatch", result.out)
end)

test("info names the build, and why a backend is missing", function()
  local result = cli.run { "info" }
  test.equal(result.status, 0)
  contains(result.out, T.build)
  test.ok(result.out:find "reference +yes", result.out)
  test.ok(result.out:find "hopper +no: .*CPU", result.out)
end)

test("under compute-sanitizer no Lua is compiled, since its walks of the stack would abort", function()
  local result = cli.run { "-e", "print((jit.status()))", env = { NV_SANITIZER_INJECTION_PORT_BASE = "49152" } }
  test.equal(result.out, "false\n")
end)

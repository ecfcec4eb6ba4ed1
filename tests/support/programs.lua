-- Builds C programs against the library that lies beside the running binary, and reports the tests in them.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local lab = require "tests.support.lab"

local programs = { build = cli.binary:match "(.*)/" }

local LIBRARY = programs.build .. "/lib/libtilua.a"
local SANITIZERS = cli.sanitized and "-fsanitize=address,undefined -fno-sanitize-recover=all" or ""

---What a program needs in order to link with this build's library, whatever that is instrumented with.
programs.cc = ("${CC:-cc} %s $LDFLAGS"):format(SANITIZERS)
programs.library = cli.quote(LIBRARY) .. " -ldl -lm -lpthread"

function programs.skip_unless_buildable()
  if lab.shell("command -v ${CC:-cc}").status ~= 0 then test.skip "needs a C compiler" end
  if not (io.open(LIBRARY) and io.open(programs.build .. "/include/tilua.h")) then test.skip "needs the library" end
end

---Returns the path of what the compiler has made from these arguments.
function programs.compile(name, arguments)
  local path = cli.folder() .. "/" .. name
  local built = lab.shell(("%s -std=c11 -D_GNU_SOURCE -g -Wall -Werror -o %s %s"):format(programs.cc, path, arguments))
  assert(built.status == 0, built.out)
  return path
end

---Runs a command that prints its tests as tests/support/check.c does, and makes each of them one of this file's.
function programs.report(command, program)
  local ran = lab.shell(command)
  local rest = ran.out:gsub("(%l+)\t([^\t\n]*)\t([^\n]*)\n", function(outcome, name, why)
    test(name, function()
      if outcome == "skipped" then test.skip(why) end
      test.ok(outcome == "passed", why)
    end)
    return ""
  end)
  test(program .. " reaches its end, and prints nothing else", function()
    test.equal({ status = ran.status, printed = rest }, { status = 0, printed = "done\n" })
  end)
end

---Builds sources that use tests/support/check.h, and reports their tests.
function programs.test(arguments, environment)
  local program = programs.compile("tests", ("-Itests/support tests/support/check.c %s %s")
    :format(arguments, programs.library))
  programs.report(("%s %s"):format(environment or "", program), "the program")
end

return programs

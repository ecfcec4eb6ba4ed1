-- Runs the tests of the Python package, which `make test` installs beside the binary, and reports each as one of these.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local programs = require "tests.support.programs"

local python, package = os.getenv "PYTHON" or "python3", programs.build .. "/python"
if python == "" or not io.open(package .. "/tilua/__init__.py") then test.skip "needs the Python package" end

for path in cli.output "ls tests/python/test_*.py":gmatch "[^\n]+" do
  programs.report(("PYTHONPATH=%s TILUA=%s TILUA_DEVICE=%s %s -B tests/python/report.py %s")
    :format(cli.quote(package), cli.quote(cli.binary), T.device(), cli.quote(python), path), path)
end

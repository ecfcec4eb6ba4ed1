-- Experiments and logs for tests.
local cli = require "tests.support.cli"
local dkjson = require "dkjson"

local lab = {}

local Project = {}
Project.__index = Project

---A new folder that holds `source` as e.lua. The script can use `mock`, from this folder, and `tiny`, a right variant.
function lab.project(source)
  local folder = cli.folder()
  local prelude = ("package.path = %q; local mock = require 'tests.support.mock'; "):format(cli.root .. "/?.lua")
    .. "local x = T.ones { 4 }; local function tiny() return x + x end; "
  cli.write(folder .. "/e.lua", prelude .. source)
  return setmetatable({ folder = folder, log = folder .. "/results/e.jsonl" }, Project)
end

---The call for `tilua run e.lua ...`.
function Project:call(...) return { "run", "e.lua", cwd = self.folder, env = { XDG_CACHE_HOME = self.folder }, ... } end

function Project:run(...) return cli.run(self:call(...)) end

function Project:lines() return lab.read(self.log) end

---A log's lines, as a JSON reader that is not tilua's own sees them.
function lab.read(path)
  local lines = {}
  for text in io.lines(path) do lines[#lines + 1] = assert(dkjson.decode(text)) end
  return lines
end

---One field of each line, or of its parameters.
function lab.column(lines, name)
  local column = {}
  for i, line in ipairs(lines) do
    if line[name] == nil then column[i] = line.params[name] else column[i] = line[name] end
  end
  return column
end

---A line as a GPU would have made it, with these fields in place of the usual ones.
function lab.line(fields)
  local us = fields.us or 100
  local line = {
    format = 1, experiment = "e", params = { m = 1 }, variant = "tilua", ok = true, us = us, backend = "hopper",
    device = "Card A", driver = "13.0", build = "0.1.0+0123456789", seed = 0, time = "2025-01-01T00:00:00Z",
    samples = { us, 1.001 * us, 0.999 * us, us, 1.002 * us, 0.998 * us, us },
  }
  for name, value in pairs(fields) do line[name] = value end
  return line
end

---Writes a new log with lab.line of each entry, and returns its path.
function lab.log(entries)
  local texts = {}
  for i, fields in ipairs(entries) do texts[i] = dkjson.encode(lab.line(fields)) .. "\n" end
  return cli.write(cli.folder() .. "/log.jsonl", table.concat(texts))
end

---The file that `tilua report` writes for --svg or --html.
function lab.drawn(flag, path, ...)
  local file = cli.folder() .. "/new/plot"
  local result = cli.run { "report", path, flag, file, ... }
  assert(result.status == 0 and result.out == "", result.out .. result.err)
  return cli.read(file)
end

---Runs a shell command, and returns its status and all that it printed.
function lab.shell(command)
  local text, status = cli.output(("(%s) 2>&1; echo $?"):format(command)):match "^(.-)(%d+)$"
  return { status = tonumber(status), out = text }
end

return lab

-- Runs the tilua binary that is running the tests, as a user would, and keeps scratch files for them.
local ffi = require "ffi"

local cli = {}

---A word as the shell must be given it.
function cli.quote(word) return "'" .. tostring(word):gsub("'", [['\'']]) .. "'" end

---What a shell command prints, without the last newline.
function cli.output(command)
  local pipe = assert(io.popen(command))
  local text = pipe:read "*a"
  pipe:close()
  return (text:gsub("\n$", ""))
end

cli.binary = cli.output "readlink /proc/$PPID/exe"
cli.root = cli.output "pwd"
---Whether the host runs under ASan, which cannot start with its address space capped.
cli.sanitized = pcall(function()
  ffi.cdef "void __asan_init(void);"
  return ffi.C.__asan_init
end)

local scratch, folders = cli.output "mktemp -d -t tilua-test.XXXXXX", 0
cli.cleanup = ffi.gc(ffi.new "char[1]", function() os.execute("rm -rf " .. cli.quote(scratch)) end)

---A new empty folder, removed when the test file ends.
function cli.folder()
  folders = folders + 1
  local path = scratch .. "/" .. folders
  assert(os.execute("mkdir " .. cli.quote(path)) == 0)
  return path
end

function cli.read(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read "*a"
  file:close()
  return text
end

---Returns the path.
function cli.write(path, text)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text))
  assert(file:close())
  return path
end

---The shell command for a call: its list part is the arguments, and `env` and `cwd` are optional. The device is the
---CPU unless they say otherwise, since opening a GPU takes a second.
function cli.command(call)
  local words = { "cd", cli.quote(call.cwd or "."), "&& exec env TILUA_DEVICE=cpu" }
  for name, value in pairs(call.env or {}) do words[#words + 1] = cli.quote(name .. "=" .. value) end
  words[#words + 1] = cli.quote(cli.binary)
  for _, word in ipairs(call) do words[#words + 1] = cli.quote(word) end
  return table.concat(words, " ")
end

---cli.run { "run", path, env = { NAME = "value" }, cwd = folder, stdin = text } gives { status, out, err }.
function cli.run(call)
  local input, out, err = cli.write(scratch .. "/in", call.stdin or ""), scratch .. "/out", scratch .. "/err"
  local redirections = ("<%s >%s 2>%s"):format(cli.quote(input), cli.quote(out), cli.quote(err))
  local status = tonumber(cli.output(("(%s) %s; echo $?"):format(cli.command(call), redirections)))
  return { status = status, out = cli.read(out), err = cli.read(err) }
end

return cli

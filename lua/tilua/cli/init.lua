-- The command line. Every other file in this folder is a subcommand of the same name.
local argparse = require "argparse"
local native = require "tilua.base.native"
local script = require "tilua.base.script"

---@class Command
---@field summary string
---@field define? fun(parser: table) adds its arguments to an argparse command
---@field device? fun(args: table, named: string?): string? turns the device that the user named into the one to open
---@field main fun(args: table, refuse: fun(message: string)): integer? the exit status; `refuse` exits with 2

local cli = {}

local FAILED, WRONG_CALL = 1, 2
local TOOL_MARKS = { "NV_SANITIZER_INJECTION_PORT_BASE", "NV_COMPUTE_PROFILER_PERFWORKS_DIR", "CUDA_INJECTION64_PATH" }

---@param message string
local function refuse(message)
  io.stderr:write("tilua: ", message, "\n")
  os.exit(WRONG_CALL)
end

---The subcommands worth loading for a command line that starts with `first`.
---@param first string?
---@return string[]
local function command_names(first)
  if first == "-e" then return {} end
  local names = {}
  for _, name in ipairs(native.embedded_names "^lua/tilua/cli/commands/(%w+)%.lua$") do
    if name ~= "init" then
      if name == first then return { name } end
      names[#names + 1] = name
    end
  end
  return names
end

---@param argv string[]
---@return table
local function parse(argv)
  local parser = argparse("tilua", "A playground for GPU kernels. With no arguments, starts the REPL.")
  parser:require_command(false):command_target "command"
  parser:option("-e", "Run Lua code, with T loaded."):argname "CODE":target "code":count "*"
  parser:option("-i", "Run a script, then start the REPL."):argname "SCRIPT":target "startup"
  parser:option("--device", "cpu, gpu or gpu:N. Default: TILUA_DEVICE, else the GPU if there is one."):argname "DEVICE"
  parser:flag("--version", "Name this build."):action(function()
    print("tilua " .. native.build)
    os.exit(0)
  end)
  for _, name in ipairs(command_names(argv[1])) do
    ---@type Command
    local command = require("tilua.cli.commands." .. name)
    local subparser = parser:command(name, command.summary)
    if command.define then command.define(subparser) end
  end
  function parser.error(culprit, message) refuse(message .. "\n" .. culprit:get_usage()) end
  local args = parser:parse(argv)
  args.program = argv[0]
  if args.startup and args.command then refuse(("-i cannot be used with %s"):format(args.command)) end
  local why = args.startup and script.unreadable(args.startup)
  if why then refuse(why) end
  return args
end

---@param text string?
local function select_device(text)
  if not text or text == "" then return end
  local ok, why = pcall(require("tilua.tensor.device").select, text)
  if not ok then refuse(tostring(why)) end
end

---@param args table
---@return integer?
local function perform(args)
  local command = args.command and require("tilua.cli.commands." .. args.command)
  local named = args.device or os.getenv "TILUA_DEVICE"
  select_device(command and command.device and command.device(args, named) or named)
  for _, code in ipairs(args.code) do
    local chunk, why = load(code, "=(command line)")
    if not chunk then error(why, 0) end
    chunk()
  end
  if command then return command.main(args, refuse) end
  if args.startup or #args.code == 0 then return require("tilua.cli.repl").run(args.startup) end
  local lab = package.loaded["tilua.lab.run"]
  return lab and lab.failed and FAILED or 0
end

---compute-sanitizer walks the host's stack at each launch, as the profilers can, and the walk aborts at a frame that
---LuaJIT has compiled. Each of these tools marks the process that it starts.
local function interpret_under_tools()
  for _, mark in ipairs(TOOL_MARKS) do
    if os.getenv(mark) then
      jit.off()
      jit.flush()
    end
  end
end

---@param argv string[]
---@return integer status
function cli.main(argv)
  interpret_under_tools()
  _G.T = require "tilua"
  local ok, result = script.attempt(perform, script.traceback, parse(argv))
  if not ok then
    io.stdout:flush()
    io.stderr:write("tilua: ", tostring(result), "\n")
    return FAILED
  end
  local tap = package.loaded["tilua.testing.tap"]
  return tap and not tap.finish() and FAILED or result or 0
end

return cli

-- The REPL: reads entries of one or more lines, runs them and prints their values.
local funcinfo = require("jit.util").funcinfo
local complete = require "tilua.cli.repl.complete"
local editor = require "tilua.cli.repl.editor"
local native = require "tilua.base.native"
local script = require "tilua.base.script"
local show = require "tilua.cli.repl.show"

local repl = {}

---@class Input
---@field read fun(prompt: string): string|false|nil false after Ctrl-C, nil at the end
---@field remember fun(entry: string)

---Compiled loops never look at hooks, so Ctrl-C could not stop one. From now on only tilua's own code is compiled.
local function make_interruptible()
  ---@diagnostic disable-next-line: undefined-field
  jit.attach(function(prototype)
    if not funcinfo(prototype).source:find "^@tilua/" then jit.off(prototype) end
  end, "bc")
  editor.catch_interrupts()
end

---@return Input
local function terminal_input()
  local home = os.getenv "HOME"
  editor.open(os.getenv "TILUA_HISTORY" or home and home .. "/.tilua_history")
  make_interruptible()
  return {
    read = function(prompt)
      local line = editor.read(prompt, complete.at)
      native.C.tl_interrupt_clear()
      if not line then io.stdout:write "\n" end
      return line
    end,
    remember = editor.remember,
  }
end

---@type Input
local piped_input = { read = function() return io.stdin:read "*l" end, remember = function() end }

---An entry that starts by declaring locals makes globals instead, so that later entries see them.
---@param source string
---@return string
local function globalize(source)
  return source:match "^%s*local%s+(function%s.*)" or source:match "^%s*local%s+([%w_,%s]+=.*)" or source
end

---@param why string a syntax error
---@return boolean
local function ended_early(why) return why:find "near '<eof>'$" ~= nil and not why:find "unfinished string" end

---@param source string an expression list, or statements
---@return function? chunk
---@return string? why
---@return boolean? incomplete whether more lines could mend it
local function compile(source)
  local expression, why_not_expression = load("return " .. source, "=stdin", "t")
  if expression then return expression end
  local statements, why = load(globalize(source), "=stdin", "t")
  if statements then return statements end
  ---@cast why string
  ---@cast why_not_expression string
  local is_expression = why:find "'=' expected near '%p+'$" -- it starts with a name and an operator
  return nil, is_expression and why_not_expression or why, ended_early(why) or ended_early(why_not_expression)
end

---Reads lines until they make a whole entry. Returns a function that runs it, or nil at the end of the input.
---@param input Input
---@return function?
local function read_entry(input)
  local source, chunk, why, incomplete
  repeat
    local line = input.read(source and ">> " or "> ")
    if line == false then return function() end end
    if not line and not source then return nil end
    if not line then break end
    source = source and source .. "\n" .. line or line
    chunk, why, incomplete = compile(source)
  until not incomplete
  if source:find "%S" then input.remember(source) end
  return chunk or function() error(why, 0) end
end

---@param ... any
local function print_values(...)
  local count, texts = select("#", ...), {}
  if count == 0 then return end
  _G._ = ...
  for i = 1, count do texts[i] = show.value((select(i, ...))) end
  local line = table.concat(texts, "\t")
  io.stdout:write(line:find "\n" and table.concat(texts, "\n") or line, "\n")
end

---Runs fn and prints what it returns or raises.
---@param fn function
---@return boolean ok
local function evaluate(fn)
  local ok, problem = script.attempt(function() print_values(fn()) end, script.traceback)
  local interrupted = native.interrupted()
  native.C.tl_interrupt_clear()
  io.stdout:flush()
  if not ok then io.stderr:write(interrupted and "\ninterrupted" or tostring(problem), "\n") end
  return ok
end

---@param startup? string a script to run first
---@return integer status 1 if the input is not a terminal and an entry failed
function repl.run(startup)
  local interactive = native.C.tl_is_terminal(0)
  local input = interactive and terminal_input() or piped_input
  _G.help = require("tilua.cli.help").help
  if interactive then print(("tilua %s. T is loaded; help() lists it, and Ctrl-D leaves."):format(native.build)) end
  local all_ok = not startup or evaluate(function() script.run(startup) end)
  for entry in read_entry, input do all_ok = evaluate(entry) and all_ok end
  return (interactive or all_ok) and 0 or 1
end

return repl

-- The REPL as a person meets it: keys in, screen out.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"
local in_terminal = require "tests.support.terminal"

local CTRL_C, CTRL_D, UP, LEFT = "\3", "\4", "\27[A", "\27[D"

local function session(name, fn)
  test(name, function() in_terminal({}, fn) end)
end

-- Starts an entry that prints "running" and then never ends.
local function start_endless(terminal, code)
  terminal:type(code:gsub("STARTED", "print('run' .. 'ning')") .. "\r")
  terminal:expect "running"
end

session("it greets, prints expressions, and leaves at Ctrl-D", function(terminal, greeting)
  contains(greeting, "help()")
  test.equal(terminal:enter "6 * 7", "42")
  test.equal(terminal:enter "_ + 1", "43")
  terminal:type(CTRL_D)
  test.equal(terminal:status(), 0)
end)

session("an entry goes on over lines until it is whole", function(terminal)
  terminal:enter("function double(x)", ">> ")
  terminal:enter("\treturn 2 *", ">> ")
  terminal:enter "x end"
  test.equal(terminal:enter "double(4)", "8")
end)

session("the cursor moves, and UTF-8 arrives whole", function(terminal)
  test.equal(terminal:enter("#'σ'" .. LEFT .. "a"), "3")
end)

session("an error leaves the session as it was", function(terminal)
  terminal:enter "x = 5"
  contains(terminal:enter "x()", "attempt to call")
  test.equal(terminal:enter "x", "5")
end)

session("Up recalls an entry of several lines as one", function(terminal)
  terminal:enter "n = 0"
  terminal:enter("for _ = 1, 3 do", ">> ")
  terminal:enter "n = n + 1 end"
  terminal:enter(UP)
  test.equal(terminal:enter "n", "6")
end)

test("history outlives the session, and two sessions keep each other's", function()
  local home = cli.folder()
  in_terminal({ env = { HOME = home } }, function(first)
    in_terminal({ env = { HOME = home } }, function(second) second:enter "100 + 1" end)
    first:enter "100 + 2"
  end)
  in_terminal({ env = { HOME = home } }, function(terminal) test.equal(terminal:enter(UP .. UP), "101") end)
end)

test("a history that cannot be saved stops nothing", function()
  in_terminal({ env = { HOME = cli.folder() .. "/absent" } }, function(terminal)
    test.equal(terminal:enter "1 + 1", "2")
    test.equal(terminal:enter(UP), "2")
  end)
end)

session("Tab completes, and lists the choices when there are several", function(terminal)
  terminal:enter "card = { memory = 80, multiprocessors = 132 }"
  test.equal(terminal:enter "card.mu\t", "132")
  terminal:type "card.m\t"
  terminal:expect "memory"
  terminal:expect "multiprocessors"
  terminal:expect "> card.m"
  test.equal(terminal:enter "e\t", "80")
end)

session("Ctrl-C at the prompt drops the unfinished entry", function(terminal)
  terminal:enter("x = {", ">> ")
  terminal:type "oops"
  terminal:expect "oops"
  terminal:type(CTRL_C)
  terminal:prompt()
  test.equal(terminal:enter "x", "nil")
end)

for name, code in pairs {
  ["a loop hot enough to compile"] = "for i = 1, math.huge do if i == 1e5 then STARTED while true do end end end",
  ["a loop that catches errors"] = "STARTED while true do pcall(function() while true do end end) end",
  ["a loop in a coroutine"] = "coroutine.wrap(function() STARTED while true do end end)()",
  ["a loop in loaded code"] = [[load("STARTED while true do end")()]],
} do
  session("one Ctrl-C stops " .. name .. " and keeps the variables", function(terminal)
    terminal:enter "x = 1"
    start_endless(terminal, code)
    terminal:type(CTRL_C)
    contains(terminal:prompt(), "interrupted")
    test.equal(terminal:enter "x", "1")
  end)
end

session("the third Ctrl-C ends a process that is stuck outside Lua", function(terminal)
  terminal:enter "ffi = require 'ffi'; ffi.cdef 'int pthread_mutex_lock(void*);'"
  terminal:enter "mutex = ffi.new 'int64_t[8]'; lock = ffi.C.pthread_mutex_lock; lock(mutex)"
  start_endless(terminal, [[load("STARTED lock(mutex)", "@tilua/deadlock.lua")()]])
  terminal:wait("the warning", function()
    terminal:type(CTRL_C)
    terminal:receive()
    return terminal.screen:find "One more Ctrl%-C"
  end)
  terminal:type(CTRL_C)
  test.equal(terminal:status(), 130)
end)

test("-i runs a script and stays, even if it fails", function()
  local script = cli.write(cli.folder() .. "/setup.lua", "size = 64\nerror('late')")
  in_terminal({ "-i", script }, function(terminal, greeting)
    contains(greeting, "setup.lua:2: late")
    test.equal(terminal:enter "size", "64")
  end)
end)

-- Running tests and printing them in the Test Anything Protocol. The assertions are in test.lua.
local script = require "tilua.script"

local tap = {}

local Skip = { __tostring = function(skip) return "skipped: " .. skip.why end }

local count, failures, depth = 0, 0, 0

---@param text string
---@return string
local function one_line(text) return (text:gsub("%s*\n%s*", " "):gsub("[\\#]", "\\%0")) end

---@param problem any
---@return any
local function explain(problem) return tap.is_skip(problem) and problem or script.traceback(problem) end

---@param name string
---@param problem any nil for a pass
local function report(name, problem)
  count = count + 1
  local line = ("ok %d - %s"):format(count, one_line(name))
  if tap.is_skip(problem) then
    line = line .. " # SKIP " .. one_line(problem.why)
  elseif problem then
    failures = failures + 1
    line = "not " .. line .. ("\n" .. tostring(problem)):gsub("\n", "\n#   ")
  end
  io.stdout:write(line, "\n")
  io.stdout:flush()
end

---@param problem any
---@return boolean
function tap.is_skip(problem) return getmetatable(problem) == Skip end

---Leaves the running test, or outside one the rest of the file, as skipped.
---@param why string
function tap.skip(why) error(setmetatable({ why = why }, Skip)) end

---@return boolean
function tap.in_test() return depth > 0 end

---Runs fn(...) as one test, which fails if it raises.
---@param name string
---@param fn function
---@param ... any
function tap.test(name, fn, ...)
  depth = depth + 1
  local ok, problem = xpcall(fn, explain, ...)
  depth = depth - 1
  report(name, not ok and problem or nil)
end

---Runs a file of tests. An error outside its tests is a failure, and so is having none.
---@param path string
function tap.file(path)
  local before = count
  local ok, problem = xpcall(script.run, explain, path)
  if not ok then
    report(path, problem)
  elseif count == before then
    report(path, "the file ran no test")
  end
end

---Prints the plan.
---@return boolean passed
function tap.finish()
  if count > 0 then io.stdout:write("1..", count, "\n") end
  return failures == 0
end

return tap

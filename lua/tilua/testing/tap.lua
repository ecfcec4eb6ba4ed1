-- Running tests and printing them in the Test Anything Protocol. The assertions are in test.lua.
local native = require "tilua.base.native"
local script = require "tilua.base.script"

local tap = {}

local Skip = { __tostring = function(skip) return "skipped: " .. skip.why end }

local count, failures, depth = 0, 0, 0
local waiting ---@type string[]? the files of `tilua test` that have yet to start

---While tests run, whatever else is printed becomes comments.
local function divert()
  if waiting or depth > 0 then native.check(native.C.tl_comments_begin(), "test") end
end

---@param line string
local function emit(line)
  native.C.tl_comments_end()
  io.stdout:write(line, "\n")
  io.stdout:flush()
  divert()
end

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
  emit(line)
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
  divert()
  local ok, problem = script.attempt(fn, explain, ...)
  depth = depth - 1
  report(name, not ok and problem or nil)
end

---Runs a file of tests. An error outside its tests is a failure, and so is having none.
---@param path string
local function run_file(path)
  local before = count
  local ok, problem = script.attempt(script.run, explain, path)
  if not ok then
    report(path, problem)
  elseif count == before then
    report(path, "the file ran no test")
  end
end

---@param paths string[]
function tap.files(paths)
  waiting = { unpack(paths) }
  divert()
  while waiting[1] do run_file(table.remove(waiting, 1)) end
end

local finished = false

---Prints the plan, once.
---@return boolean passed
function tap.finish()
  if not finished and (count > 0 or waiting) then emit("1.." .. count) end
  finished = true
  return failures == 0
end

-- Leaving early must neither lose the plan nor hide a failure.
local exit = os.exit
---@diagnostic disable-next-line: duplicate-set-field
os.exit = function(status, close) -- luacheck: ignore 122
  for _, path in ipairs(not finished and waiting or {}) do report(path, "the file did not run: os.exit was called") end
  local claims_success = status == nil or status == true or (tonumber(status) or 1) % 256 == 0
  if not tap.finish() and claims_success then status = 1 end
  exit(status, close)
end

return tap

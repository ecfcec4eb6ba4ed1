-- Running the user's code, and showing its errors without tilua's own frames.
local errors = require "tilua.base.errors"
local lines = require "tilua.base.lines"

local script = {}

local MAX_FRAMES = 12

---The user's frames on the stack, innermost first; with TILUA_TRACE=1, tilua's own too.
---@return string[]
function script.frames()
  local frames, all = {}, os.getenv "TILUA_TRACE" == "1"
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if not frame or #frames == MAX_FRAMES then break end
    if frame.currentline > 0 and (all or not errors.is_own(frame.source)) then
      frames[#frames + 1] = frame.short_src .. ":" .. frame.currentline
    end
  end
  return frames
end

---An xpcall handler: the message, and the user's calls that led to it.
---@param problem any
---@return string
function script.traceback(problem)
  local report = { tostring(problem) }
  for i, frame in ipairs(script.frames()) do
    if i > 1 or report[1]:sub(1, #frame + 1) ~= frame .. ":" then report[#report + 1] = "  from " .. frame end
  end
  return table.concat(report, "\n")
end

---As xpcall, but names a stack overflow in compiled code, which may leave the handler no room to run.
---@param fn function
---@param handler fun(problem: any): any
---@param ... any
---@return boolean ok
---@return any result
function script.attempt(fn, handler, ...)
  local ok, result = xpcall(fn, handler, ...)
  return ok, not ok and result == "error in error handling" and "stack overflow" or result
end

---Why the file cannot be read, if it cannot.
---@param path string
---@return string?
function script.unreadable(path)
  local file, why = io.open(path, "rb")
  if not file then return "cannot read " .. why end
  local head, problem
  if file:seek() then head, problem = file:read(2) end -- what is read from a pipe would be lost
  file:close()
  why = problem or head and lines.wrong_encoding(head)
  return why and ("cannot read %s: %s"):format(path, why)
end

---Runs a file, which can `require` the modules beside it. Raises what it raises.
---@param path string
---@param args? string[] the script's `arg` and `...`
---@param source? string the file's text, if it has been read already: a pipe can be read only once
function script.run(path, args, source)
  local chunk, why
  if source then chunk, why = load(source, "@" .. path, "t") else chunk, why = loadfile(path, "t") end
  if not chunk then error(why, 0) end
  local folder = path:match "^(.*)/" or "."
  package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(folder, folder, package.path)
  errors.scripts["@" .. path] = chunk
  _G.arg = { [0] = path, unpack(args or {}) }
  chunk(unpack(args or {}))
end

return script

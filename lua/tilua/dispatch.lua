-- The one point that every op call passes. Checking, timing, tuning and explaining are modes of it, so an op that
-- describes itself as a Call gets all four.
local errors = require "tilua.errors"
local options = require "tilua.options"

---What an op tells the dispatcher. Only `name`, `backends` and `launch` are required.
---@class Op
---@field name string
---@field backends string[] GPU backends, best first; "reference" is implied, and "cublas" runs only when named
---@field launch fun(call: Call, plan: Plan) the "reference" backend also accepts outputs of dtype "expected"
---@field refusal? fun(call: Call, backend: string): string? why this backend cannot run the call
---@field configure? fun(call: Call, backend: string, wanted: table?): table?, string the whole config, and why
---@field configs? fun(call: Call, backend: string): table[] the legal configs, the most promising first
---@field key? fun(call: Call): string the same for calls that one tuned config serves
---@field steps? fun(call: Call): string[] lines for T.explain

---One validated call. `launch` reaches tensors only through `inputs` and `outputs`, so a mode may run a copy of the
---call on other tensors. A tensor that the op updates stands in both lists.
---@class Call
---@field op Op
---@field device "cpu"|"gpu"
---@field inputs Tensor[]
---@field outputs Tensor[]
---@field flops number
---@field bytes number the least that must cross the memory bus
---@field backend? string the user's choice
---@field config? table|"heuristic" the user's choice

---@class Plan
---@field backend string
---@field config? table
---@field why? string

---@alias Mode fun(call: Call)

local dispatch = {}

dispatch.BACKENDS = { "hopper", "portable", "cublas", "reference" }

---@type { backend: string?, config: table|"heuristic"|nil }
dispatch.defaults = {}

---The cached winner for a call, if any. The tuner installs the real lookup.
---@type fun(call: Call, backend: string): table?
dispatch.tuned = function() return nil end

---@type Mode?
local mode = nil

---@param op Op
---@param backend string
---@return boolean
local function offers(op, backend)
  for _, name in ipairs(op.backends) do
    if name == backend then return true end
  end
  return backend == "reference"
end

---@param call Call
---@param backend string
---@return string?
local function refusal(call, backend)
  if not offers(call.op, backend) then return "it has no such op" end
  if backend ~= "reference" and call.device == "cpu" then return "the tensors are on the CPU" end
  return call.op.refusal and call.op.refusal(call, backend)
end

---@param call Call
---@return string
local function choose_backend(call)
  local op, default = call.op, dispatch.defaults.backend
  local named = options.choice(op.name, "backend", call.backend, dispatch.BACKENDS)
    or default and offers(op, default) and default
    or call.device == "cpu" and "reference"
  if named then
    local why = refusal(call, named)
    if why then errors.raise("%s: the %s backend cannot run this call: %s", op.name, named, why) end
    return named
  end
  local why
  for _, backend in ipairs(op.backends) do
    if backend ~= "cublas" then
      why = refusal(call, backend)
      if not why then return backend end
    end
  end
  return errors.raise("%s: no kernel can run this call: %s", op.name, why) --[[@as string]]
end

---Chooses the backend and the config.
---@param call Call
---@return Plan
function dispatch.plan(call)
  local backend, configure = choose_backend(call), call.op.configure
  if not configure then return { backend = backend } end
  local wanted = call.config or dispatch.defaults.config
  local tuned = wanted == nil and dispatch.tuned(call, backend) or nil
  local config, why = configure(call, backend, tuned or wanted ~= "heuristic" and wanted or nil)
  return { backend = backend, config = config, why = tuned and "tuned" or why }
end

---@param previous Mode?
---@param ok boolean
---@param ... any
---@return any ...
local function leave(previous, ok, ...)
  mode = previous
  if not ok then error((...), 0) end
  return ...
end

---Runs fn(...) with every op call handed to `handler`, or launched plainly if that is nil.
---@param handler Mode?
---@param fn function
---@param ... any
---@return any ...
function dispatch.under(handler, fn, ...)
  local previous = mode
  mode = handler
  return leave(previous, pcall(fn, ...))
end

---Launches a call. Ops that the launch itself uses, a packing copy say, are part of it: no mode sees them.
---@param call Call
---@param plan Plan
function dispatch.launch(call, plan)
  dispatch.under(nil, call.op.launch, call, plan)
  for _, output in ipairs(call.outputs) do output.storage.version = output.storage.version + 1 end
end

---@param call Call
function dispatch.run(call)
  if mode then
    dispatch.under(nil, mode, call)
  else
    dispatch.launch(call, dispatch.plan(call))
  end
end

return dispatch

-- The one point where a mode takes over an op call. Checking, timing, tuning and explaining are modes, so an op that
-- describes itself as a Call gets all four.
local errors = require "tilua.base.errors"
local scoped = require "tilua.base.scoped"
local shallow_copy = require "tilua.base.shallow_copy"
local tensor = require "tilua.tensor"
local tuned = require "tilua.ops.tuned"

---What an op tells the dispatcher. Only `name`, `backend` and `launch` are required. engine.lua makes one for each of
---the engine's ops, and a user's kernel has its own.
---
---A mode may run `launch` many times, on other tensors, and inside a CUDA graph capture. So it must:
---  - put all its work on the context's stream, and never wait for the GPU or read from it;
---  - take workspaces from tensor.allocate, which a timer keeps alive with its graph, and set them up with a kernel;
---  - write every element of every output, since a check starts them as NaN.
---`configure` raises to refuse `wanted`, which may be any table from a damaged cache. It returns nil for a backend that
---has no configs, and otherwise a flat table of numbers, strings and booleans that it accepts back unchanged.
---@class Op
---@field name string
---@field backend fun(call: Call, default: string?): string the one to run on; it raises if that cannot
---@field launch fun(call: Call, choice: Choice) the "reference" backend also accepts outputs of dtype "expected"
---@field configure? fun(call: Call, backend: string, wanted: table|"heuristic"|nil): table?, string?
---@field configs? fun(call: Call, backend: string): table[] the legal configs, the most promising first
---@field key? fun(call: Call): string the same for calls that one tuned config serves
---@field describe? fun(call: Call, choice: Choice): string[] lines for T.explain
---@field foresee? fun(call: Call, choice: Choice, instrumented: boolean?): any the tl_plan
---@field instrument? fun(call: Call): Call a copy for T.timeline, if the engine does not see to that
---@field opaque? boolean it has no reference, so a check can only guard it

---One validated call. `launch` reaches tensors only through `inputs` and `outputs`, so a mode may run a copy of the
---call on other tensors. A tensor that the op updates stands in both lists.
---@class Call
---@field op Op
---@field device "cpu"|"gpu"
---@field inputs Tensor[]
---@field outputs Tensor[]
---@field overwrites? Tensor[] outputs that stand among the inputs only to keep what earlier ops wrote to other parts
---@field flops number
---@field bytes number the least that must cross the memory bus
---@field config? table|"heuristic" the user's choice
---@field layout? table of a sparse call, for the log
---@field card? any a tl_card to plan for, in place of the one that the tensors are on

---The backend and the config that a call runs with.
---@class Choice
---@field backend string
---@field config? table
---@field why? string
---@field judged? { call: Call, backend: string } what the reference is run to judge, should it allow for a backend
---@field chosen? boolean no tuned config applies: the user named one, or the backend races its own

---@alias Mode fun(call: Call)

local dispatch = {}

---What T.with sets.
---@class Defaults
---@field backend? string
---@field config? table|"heuristic"
---@field batch_invariant? boolean
---@field note_fit? fun(fits: boolean) told, for each op that has a config, whether this one is meant for it

---@class InForce: Defaults
---@field mode? Mode

---@type InForce, function
local current, within = scoped()

local PLAIN = { mode = false, backend = false, config = false, batch_invariant = false }

---The whole config that `wanted` stands for, or nil if the op refuses it.
---@param call Call
---@param backend string
---@param wanted table
---@return table?
function dispatch.try_config(call, backend, wanted)
  local ok, config = pcall(call.op.configure, call, backend, wanted)
  return ok and config or nil
end

---A cache entry's config, unless the op refuses it or would make another of it: the entry is then stale or damaged.
---@param call Call
---@param backend string
---@param cached table
---@return table|false
local function vet_cached(call, backend, cached)
  local config = dispatch.try_config(call, backend, cached)
  for name, value in pairs(config or {}) do
    if cached[name] ~= value then return false end
  end
  return config or false
end

---An entry serves calls of one key, so it is vetted once.
---@type table<table, table|false>
local vetted = setmetatable({}, { __mode = "k" })

---@param call Call
---@param backend string
---@return table? config a copy, since choices are shown to the user
local function tuned_config(call, backend)
  local cached = tuned.find(call, backend)
  if cached and vetted[cached] == nil then vetted[cached] = vet_cached(call, backend, cached) end
  local config = vetted[cached]
  return config and shallow_copy(config, 16) or nil
end

---The default config, unless it is meant for another op: one that shares no field with this op's.
---@param call Call
---@param backend string
---@return table|"heuristic"|nil
local function default_config(call, backend)
  local config = current.config
  if type(config) ~= "table" then return config end
  local own = call.op.configure(call, backend, "heuristic")
  if not own then return nil end
  local fits = next(config) == nil
  for name in pairs(config) do fits = fits or own[name] ~= nil end
  if fits or backend ~= "cublas" then current.note_fit(fits) end
  return fits and config or nil
end

---Chooses the backend and the config.
---@param call Call
---@return Choice
function dispatch.choose(call)
  local backend, configure = call.op.backend(call, current.backend), call.op.configure
  if not configure then return { backend = backend } end
  local wanted = call.config or default_config(call, backend)
  local chosen = wanted ~= nil or backend == "cublas"
  local winner = not (chosen or call.card) and tuned_config(call, backend)
  if winner then return { backend = backend, config = winner, why = "tuned" } end
  local config, why = configure(call, backend, wanted)
  return { backend = backend, config = config, why = why, chosen = chosen }
end

---Runs fn(...) with every op call handed to `handler`, or launched plainly if that is nil.
---@param handler Mode?
---@param fn function
---@param ... any
---@return any ...
function dispatch.under(handler, fn, ...) return within({ mode = handler or false }, fn, ...) end

---The one that is in force.
---@return Mode?
function dispatch.mode() return current.mode end

---Whether no mode and no default is in force.
---@return boolean
function dispatch.is_plain()
  return not (current.mode or current.backend or current.config or current.batch_invariant)
end

---@return boolean
function dispatch.is_batch_invariant() return current.batch_invariant or false end

---Runs fn(...) with no mode and no defaults: for the ops that tilua calls on its own account.
---@param fn function
---@param ... any
---@return any ...
function dispatch.plainly(fn, ...)
  if dispatch.is_plain() then return fn(...) end
  return within(PLAIN, fn, ...)
end

---Runs fn(...) under these defaults, which take what they lack from those in force.
---@param given Defaults
---@param fn function
---@param ... any
---@return any ...
function dispatch.with_defaults(given, fn, ...) return within(given, fn, ...) end

---A copy of a call, on other tensors.
---@param call Call
---@param inputs Tensor[]
---@param outputs Tensor[]
---@return Call
function dispatch.with_tensors(call, inputs, outputs)
  local copy = shallow_copy(call)
  copy.inputs, copy.outputs = inputs, outputs
  return copy
end

---Launches a call. Ops that the launch itself uses, a packing copy say, are part of it: no mode sees them.
---@param call Call
---@param choice Choice
function dispatch.launch(call, choice)
  dispatch.plainly(call.op.launch, call, choice)
  for _, output in ipairs(call.outputs) do tensor.touch(output) end
end

---@param call Call
function dispatch.run(call)
  local mode = current.mode
  if mode then
    dispatch.under(nil, mode, call)
  else
    dispatch.launch(call, dispatch.choose(call))
  end
end

---Vets the argument that every mode takes.
---@param op string
---@param fn any
function dispatch.expect_function(op, fn)
  if type(fn) ~= "function" then
    errors.raise("%s: expected a function that calls ops, got %s; wrap the call, as in function() return ... end", op,
      errors.describe(fn))
  end
end

return dispatch

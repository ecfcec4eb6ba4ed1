-- Running the engine's calls: at once, or as Calls that a mode may look at, plan and launch as it likes.
local config_text = require "tilua.base.config_text"
local device = require "tilua.tensor.device"
local ffi = require "ffi"
local native = require "tilua.base.native"
local storage = require "tilua.tensor.storage"
local tensor = require "tilua.tensor"

local C = native.C

---@class EngineCall: Call
---@field c any the tl_call
---@field held table all that it points at

local engine = {}

local MOST_SOURCE, MOST_DESCRIPTION = 2 ^ 18, 2 ^ 14

---@param c any a tl_call that lacks the kernel with its maps or its marks in it
local function compile_variant(c)
  local op, source = ffi.string(c.name) .. ": map", ffi.new("char[?]", MOST_SOURCE)
  local digest = C.tl_lacked_variant(native.context, source, MOST_SOURCE)
  local cubin = require("tilua.ops.kernel.compiler").cubin(op, ffi.string(source))
  native.check(C.tl_gpu_add_variant(native.gpu, digest, cubin), op)
end

---Gives the tl_call of its subject, and raises if any of its tensors is gone. A finalizer may free one at any
---allocation, so this comes last before a launch.
---@alias Ready fun(subject: any): any

---A workspace is a tensor, so that it is counted, and so that a timer can keep it alive with its graph. It is freed as
---soon as the launches are queued, which the stream's order makes safe.
---@param ready Ready
---@param subject any
---@param c_choice any
---@return integer status
local function run_with_workspace(ready, subject, c_choice)
  local bytes = tonumber(C.tl_context_workspace_needed(native.context))
  local workspace = tensor.allocate({ bytes / 4 }, "i32", device.name_of(ready(subject).device))
  local memory = tensor.pointer(workspace)
  local status = C.tl_script_run(ready(subject), c_choice, memory, bytes)
  workspace:free()
  return status
end

---The host's scratch memory serves as the workspace, unless a mode is watching for allocations.
---@param ready Ready
---@param subject any
---@param c_choice? any a tl_choice; by default the one that the call asks for
function engine.run(ready, subject, c_choice)
  local status = storage.hooks.allocated and C.tl_script_run(ready(subject), c_choice, nil, 0)
    or C.tl_script_run_in_scratch(ready(subject), c_choice)
  if status == C.TL_NEEDS_WORKSPACE then status = run_with_workspace(ready, subject, c_choice) end
  if status ~= C.TL_NEEDS_VARIANT then return native.insist(status) end
  compile_variant(ready(subject))
  return engine.run(ready, subject, c_choice)
end

---Points the tl_call, which copies of a Call share, at this one's tensors.
---@param call EngineCall
---@return any c
local function bound(call)
  local c = call.c
  for i, t in ipairs(call.inputs) do c.inputs[i - 1] = tensor.c_view(t) end
  for i, t in ipairs(call.outputs) do c.outputs[i - 1] = tensor.c_view(t) end
  return c
end

---@type string[]
engine.BACKENDS = native.names(C.tl_backend_names)

local code_of = {} ---@type table<string, integer>
for i, name in ipairs(engine.BACKENDS) do code_of[name] = i - 1 end

---@param call EngineCall
---@param backend string
---@param config table|"heuristic"|nil
---@return any c_choice a tl_choice
local function choose(call, backend, config)
  local c_choice, text = ffi.new "tl_choice", type(config) == "table" and config_text(config) or config
  native.insist(C.tl_choose(native.context, bound(call), call.card, code_of[backend], text, c_choice))
  return c_choice
end

---@param call EngineCall
---@param c_choice any
---@return table? config
---@return string? why
local function config_of(call, c_choice)
  if c_choice.why == nil then return nil end
  local text = ffi.new "tl_text" --[[@as any]]
  native.insist(C.tl_choice_text(native.context, bound(call), c_choice, text))
  return assert(loadstring("return { " .. ffi.string(text.s) .. " }"))(), ffi.string(c_choice.why)
end

---What all the engine's ops have in common.
local COMMON = {}

---@param call EngineCall
---@param default string?
---@return string
function COMMON.backend(call, default)
  local backend = ffi.new "tl_backend[1]"
  native.insist(C.tl_pick_backend(native.context, bound(call), call.card, code_of[default] or -1, backend))
  return engine.BACKENDS[tonumber(backend[0]) + 1]
end

---@param call EngineCall
---@param choice Choice
function COMMON.launch(call, choice)
  local judged, c_choice = choice.judged, choose(call, choice.backend, choice.config)
  if judged then
    local real = bound(judged.call --[[@as EngineCall]])
    native.insist(C.tl_choose_to_judge(native.context, real, code_of[judged.backend], c_choice))
  end
  engine.run(bound, call, c_choice)
  native.keep(call)
end

---@param call EngineCall
---@param choice Choice
---@return string[]
function COMMON.describe(call, choice)
  local text, lines = ffi.new("char[?]", MOST_DESCRIPTION), {}
  native.insist(C.tl_describe_call(bound(call), choose(call, choice.backend, choice.config), text, MOST_DESCRIPTION))
  for line in ffi.string(text):gmatch "[^\n]+" do lines[#lines + 1] = line end
  return lines
end

---@param call EngineCall
---@param choice Choice
---@param instrumented? boolean
---@return any plan a tl_plan
function COMMON.foresee(call, choice, instrumented)
  local c_choice = choose(call, choice.backend, choice.config)
  return native.made(C.tl_foresee_either(native.context, bound(call), call.card, c_choice, instrumented or false))
end

---And what those with configs add.
local CONFIGURED = setmetatable({}, { __index = COMMON })

---@param call EngineCall
---@param backend string
---@param wanted table|"heuristic"|nil
---@return table?, string?
function CONFIGURED.configure(call, backend, wanted) return config_of(call, choose(call, backend, wanted)) end

---@param call EngineCall
---@param backend string
---@return table[]
function CONFIGURED.configs(call, backend)
  local c_choices, count, configs = ffi.new("tl_choice[?]", C.TL_MAX_CONFIGS), ffi.new "int[1]", {}
  native.insist(C.tl_list_choices(native.context, bound(call), call.card, code_of[backend], c_choices, count))
  for i = 1, count[0] do configs[i] = config_of(call, c_choices[i - 1]) end
  return configs
end

---@param call EngineCall
---@return string
function CONFIGURED.key(call)
  local key = ffi.new "tl_text" --[[@as any]]
  native.insist(C.tl_call_key(native.context, bound(call), call.card, key))
  return ffi.string(key.s)
end

local ops = {} ---@type table<string, Op>

---@param c any a tl_call
---@return Op
function engine.op_of(c)
  local name = ffi.string(c.name)
  ops[name] = ops[name] or setmetatable({ name = name }, { __index = C.tl_has_configs(c) and CONFIGURED or COMMON })
  return ops[name]
end

return engine

-- Softmax and its gradient as the dispatcher sees them. The two backends share their kernels; only "hopper" lets a
-- cluster of blocks share a row.
local config = require "tilua.softmax.config"
local device = require "tilua.device"
local dispatch = require "tilua.dispatch"
local dtype = require "tilua.dtype"
local errors = require "tilua.errors"
local make_plan = require "tilua.softmax.plan"
local make_problem = require "tilua.softmax.problem"
local native = require "tilua.native"
local pointwise = require "tilua.glue.pointwise"
local tensor = require "tilua.tensor"
local work = require "tilua.softmax.work"

---@param call SoftmaxCall
---@param backend string
---@return string?
local function refusal(call, backend)
  if backend == "reference" then return nil end
  if call.inputs[1].dtype == "f64" or call.outputs[1].dtype == "f64" then
    return 'the kernels take bf16, f16 and f32; only backend = "reference" takes f64'
  end
  return backend == "hopper" and device.gpu().capability < 90 and "it needs compute capability 9.0" or nil
end

---A copy of x, dy or y in which each row is contiguous, unless that is so already.
---@param t Tensor
---@param transposed boolean?
---@return Tensor?
local function packed_copy(t, transposed)
  local rank = #t.dims
  if t.steps[transposed and rank - 1 or rank] == 1 or t.dims[rank] == 1 then return nil end
  local copy = tensor.allocate(t.dims, t.dtype, t.device)
  if transposed then copy.steps[3], copy.steps[4] = 1, t.dims[3] end
  return pointwise.copy(copy, t)
end

---Copies the inputs that the kernels would read slowly, or cannot read: strided rows, and terms of 64 bits.
---@param call SoftmaxCall
---@return Tensor[] inputs
---@return Tensor[] temporaries
local function readable_inputs(call)
  local inputs, temporaries, first_term = {}, {}, call.backward and 3 or 2
  for i, input in ipairs(call.inputs) do
    local copy = i < first_term and packed_copy(input, call.transposed[i == 1 and "x" or "y"])
      or dtype.size[input.dtype] == 8 and pointwise.clone(input, "f32") or nil
    inputs[i], temporaries[#temporaries + 1] = copy or input, copy
  end
  return inputs, temporaries
end

---@param call SoftmaxCall
---@param plan Plan
local function launch(call, plan)
  if tensor.count(call.outputs[1]) == 0 then return end
  if plan.backend == "reference" then
    return native.check(native.C.tl_softmax_reference(make_problem(call), device.code[call.device]), call.op.name)
  end
  local inputs, temporaries = readable_inputs(call)
  local spread, partials = make_plan(work.of(call, plan.backend), plan.config)
  local problem = make_problem(dispatch.with_tensors(call, inputs, call.outputs) --[[@as SoftmaxCall]])
  native.check(native.C.tl_softmax_launch(problem, spread), call.op.name)
  temporaries[#temporaries + 1] = partials
  for _, temporary in ipairs(temporaries) do temporary:free() end
end

---@param call SoftmaxCall
---@return string
local function key(call)
  local L, w = call.layout, work.of(call, "portable")
  local rows = L and (" in %d blocks of %d"):format(L.nnz, L.block) or w.tileable and " in one run" or ""
  local terms = w.scored and (", %d terms"):format(#call.keeps) or ""
  return ("%s to %s, %.0f rows of %.0f%s%s%s"):format(call.inputs[1].dtype, call.outputs[1].dtype, w.rows, w.columns,
    rows, terms, call.causal and ", causal" or "")
end

---@param name string
---@return Op
local function define(name)
  local read_config = config.reader(name)
  local op = { name = name, backends = { "hopper", "portable" }, refusal = refusal, launch = launch, key = key }

  function op.configure(call, backend, wanted)
    local fields = read_config(wanted)
    if backend == "reference" then return nil, "" end
    local w = work.of(call, backend)
    local whole = config.complete(w, fields)
    local rule = config.broken_rule(w, whole)
    if rule then errors.raise("%s: the config is illegal: %s", name, rule) end
    return whole, wanted and "asked for" or "heuristic"
  end

  function op.configs(call, backend)
    return backend == "reference" and {} or config.candidates(work.of(call, backend))
  end

  return op
end

return { forward = define "softmax", backward = define "softmax_backward" }

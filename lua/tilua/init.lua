-- `T`, the table that scripts see. A module is loaded when one of its names is first used, so start-up stays short.

---@type table<string, { module: string, field: string? }>
local exports = {}

---Makes `T[name]` the module's field of that name, for each name given.
---@param module string
---@param ... string
local function export(module, ...)
  for _, name in ipairs { ... } do exports[name] = { module = module, field = name } end
end

---Makes `T[name]` the module's field of another name or, with no field, whatever the module returns.
---@param name string
---@param module string
---@param field? string
local function export_as(name, module, field) exports[name] = { module = module, field = field } end

export_as("build", "tilua.base.native", "build")
export("tilua.cli.help", "help")

-- Tensors, random numbers and files
export("tilua.ops.create", "empty", "zeros", "ones", "full", "tensor")
export("tilua.ops.random", "randn", "rand", "randint", "seed", "arange")
export("tilua.ops.cat", "cat")
export("tilua.ops.glue", "to_sparse")
export("tilua.files", "load", "save", "contents")
export("tilua.tensor.storage", "memory")
export("tilua.tensor.device", "synchronize", "clock")
export_as("device", "tilua.tensor.device", "default")

-- Products and chains
export("tilua.ops.gemm", "gemm", "gemm_symmetric", "gemm_backward", "apply")
export_as("chain", "tilua.ops.chain", "empty")
export("tilua.ops.chain", "position")
export_as("math", "tilua.ops.trace", "math")

-- Softmax, layouts and sparse tensors
export("tilua.ops.softmax", "softmax", "softmax_backward")
export_as("layout", "tilua.layout")
export_as("sparse", "tilua.tensor.sparse", "from_values")

-- Attention
export("tilua.ops.attention", "attention", "attention_backward")

-- Rows and routing
export("tilua.ops.norms", "rmsnorm", "layernorm", "rmsnorm_backward", "layernorm_backward")
export("tilua.ops.cross_entropy", "cross_entropy", "cross_entropy_backward")
export("tilua.ops.routing", "topk", "route", "take", "index_copy", "index_add")
export("tilua.ops.rope", "rope")

-- FP8
export("tilua.ops.quantize", "quantize", "dequantize")

-- Checking, timing and tuning
export("tilua.modes.check", "check", "assert_check")
export("tilua.modes.check.compare", "compare", "assert_close")
export("tilua.modes.bench", "bench")
export("tilua.modes.profile", "profile")
export("tilua.report.timeline", "timeline")
export("tilua.modes.tune", "tune", "configs")
export("tilua.modes.explain", "explain")
export("tilua.modes.with", "with")
export("tilua.modes.capture", "capture")

-- The user's own kernels
export_as("kernel", "tilua.ops.kernel")
export("tilua.ops.kernel.arguments", "i32", "i64", "f32", "f64")
export("tilua.ops.kernel.tensor_map", "tensor_map")

-- Experiments
export_as("experiment", "tilua.lab.experiment")
export("tilua.lab.run", "arg", "flags")
export("tilua.lab.record", "record")
export_as("grid", "tilua.base.grid", "format")

---Gives `owner` functions that load a module when they are first called.
---@param owner table
---@param module string
---@param names table<integer|string, string> the module's fields, under other keys where those differ
local function lend(owner, module, names)
  for key, name in pairs(names) do
    local lent
    owner[type(key) == "string" and key or name] = function(...)
      lent = lent or require(module)[name]
      return lent(...)
    end
  end
end

---The methods, and the constructors of layouts, that belong to a folder above their owner's.
local function lend_all()
  local tensor = require "tilua.tensor"
  lend(tensor.methods, "tilua.tensor.views", { "t", "permute", "slice", "reshape" })
  lend(tensor.methods, "tilua.tensor.values", { "table", "get", "set" })
  lend(tensor.methods, "tilua.ops.copies", { "to", "clone", "contiguous", "copy" })
  lend(tensor.methods, "tilua.ops.glue", { "abs", "sum", "mean", "max", "min", "norm" })
  lend(tensor.metatable, "tilua.tensor.format", { __tostring = "show" })
  lend(tensor.metatable, "tilua.ops.glue",
    { __add = "add", __sub = "subtract", __mul = "multiply", __div = "divide", __unm = "negate" })
  lend(require("tilua.tensor.sparse").methods, "tilua.ops.glue", { "to_dense" })
  lend(require "tilua.layout", "tilua.ops.tensor_layout", { "from_tensor" })
  lend(require "tilua.layout", "tilua.files.mtx_layout", { "from_mtx" })
end

local started = false

---@param T table
---@param name any
---@return any
local function load_export(T, name)
  local source = exports[name]
  if not source then return nil end
  if not started then lend_all() end
  started = true
  local value = require(source.module)
  if source.field then value = value[source.field] end
  T[name] = value
  return value
end

---@type table<string, any>
return setmetatable({}, { __index = load_export, exports = exports })

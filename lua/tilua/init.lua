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

export_as("build", "tilua.native", "build")
export("tilua.help", "help")

-- Tensors, random numbers and files
export("tilua.tensor.create", "empty", "zeros", "ones", "full", "tensor")
export("tilua.random", "randn", "rand", "randint", "seed")
export_as("index_add", "tilua.glue.index_add")
export("tilua.files", "load", "save", "contents")
export("tilua.storage", "memory")
export("tilua.device", "synchronize", "clock")
export_as("device", "tilua.device", "default")

-- Products and chains
export("tilua.gemm", "gemm", "gemm_symmetric", "apply")
export_as("gemm_backward", "tilua.gemm.backward")
export_as("chain", "tilua.chain", "empty")
export_as("math", "tilua.chain.trace", "math")

-- Softmax, layouts and sparse tensors
export("tilua.softmax", "softmax", "softmax_backward")
export_as("layout", "tilua.layout")
export_as("sparse", "tilua.sparse", "from_values")
export("tilua.sparse.convert", "to_sparse")

-- Checking, timing and tuning
export("tilua.modes.check", "check", "assert_check")
export("tilua.modes.compare", "compare", "assert_close")
export("tilua.modes.bench", "bench")
export("tilua.modes.tune", "tune", "configs")
export("tilua.modes.explain", "explain")
export("tilua.modes.with", "with")

-- The user's own kernels
export_as("kernel", "tilua.kernel")
export("tilua.kernel.arguments", "i32", "i64", "f32", "f64")
export("tilua.kernel.tensor_map", "tensor_map")

-- Experiments
export_as("experiment", "tilua.lab.experiment")
export("tilua.lab.run", "arg", "flags")
export("tilua.lab.record", "record")
export_as("grid", "tilua.grid", "format")

---@param T table
---@param name any
---@return any
local function load_export(T, name)
  local source = exports[name]
  if not source then return nil end
  local value = require(source.module)
  if source.field then value = value[source.field] end
  T[name] = value
  return value
end

---@type table<string, any>
return setmetatable({}, { __index = load_export, exports = exports })

-- T.kernel: the user's own CUDA kernel. It follows its files, so an edit takes effect at the next launch.
local compiler = require "tilua.ops.kernel.compiler"
local device = require "tilua.tensor.device"
local errors = require "tilua.base.errors"
local info = require "tilua.ops.kernel.info"
local json = require "tilua.base.json"
local launch = require "tilua.ops.kernel.launch"
local options = require "tilua.base.options"
local program = require "tilua.ops.kernel.program"
local sass = require "tilua.ops.kernel.sass"
local sealed = require "tilua.base.sealed"
local shape = require "tilua.tensor.shape"
local source = require "tilua.ops.kernel.source"

---@class Kernel
---@field name string
---@field source Source
---@field flags string[] for NVRTC
---@field origin string[] for T.explain
---@field program Program
---@field arch? string if the user named one
---@field launched? BlockOptions
---@field package __fields table
local Kernel = { __name = "kernel" }
local new_kernel = sealed.class(Kernel)

---The program, as the kernel's files are now.
---@param self Kernel
---@param method string
---@return Program
local function current(self, method)
  if getmetatable(self) ~= Kernel then errors.raise("%s: call it with a colon, as in k:%s(...)", method, method) end
  if source.changed(self.program.snapshot) then
    self.__fields.program = program.build(self.source, self.name, self.flags)
  end
  return self.program
end

---@param o { grid: integer|integer[], block: integer|integer[], cluster: integer|integer[]|nil, shared: integer? }
---@param ... any
function Kernel:launch(o, ...)
  launch(current(self, "launch"), self.origin, o, ...)
  self.__fields.launched = { block = o.block, cluster = o.cluster, shared = o.shared }
end

---@param o? BlockOptions by default the latest launch's
---@return KernelInfo
function Kernel:info(o)
  local built = current(self, "info")
  if o == nil then o = self.launched end
  return (info(built, self.arch, o))
end

---@return string
function Kernel:ptx()
  local built = current(self, "ptx")
  if not built.ptx then errors.raise("ptx: %s is a cubin, which holds no PTX; k:sass() has its code", built.file) end
  return built.ptx
end

---@return string
function Kernel:sass() return (sass(current(self, "sass"))) end

---@return string
function Kernel:__tostring() return ("kernel %s from %s"):format(self.name, table.concat(self.origin, ", ")) end

---@param name any
---@param value any
---@return string flag
local function define_flag(name, value)
  if type(name) ~= "string" or not name:find "^[%a_][%w_]*$" then
    errors.raise("kernel: defines must map names of macros to values, as in { TILE = 128 }; got the name %s",
      errors.describe(name))
  end
  local number = type(value) == "boolean" and (value and 1 or 0) or shape.number(value)
  if number and number - number == 0 then value = json.number(number) end
  if type(value) ~= "string" or value:find "%c" then
    errors.raise("kernel: the define %s must be a finite number, a boolean or a line of text, got %s", name,
      errors.describe(value))
  end
  return ("-D%s=%s"):format(name, value)
end

---@param o table
---@return string[]
local function own_flags(o)
  local flags, defines = {}, options.typed("kernel", "defines", o.defines, "table") or {}
  for i, name in ipairs(json.sorted_keys(defines)) do flags[i] = define_flag(name, defines[name]) end
  if o.flags ~= nil and not shape.list_length(o.flags) then
    errors.raise('kernel: flags must be a list, as in { "--use_fast_math" }; got %s', errors.describe(o.flags))
  end
  for _, flag in ipairs(o.flags or {}) do flags[#flags + 1] = options.typed("kernel", "a flag", flag, "string") end
  return flags
end

local read_options = options.reader("kernel", { "defines", "flags", "arch" })

---@param given string source text, or a path
---@param name string
---@param o? { defines: table<string, number|string|boolean>?, flags: string[]?, arch: string? }
---@return Kernel
return function(given, name, o)
  if type(given) ~= "string" or type(name) ~= "string" or not name:find "^[^%c]+$" then
    errors.raise("kernel: expected source code or a path, and the kernel's name; got %s and %s",
      type(given) == "string" and "a string" or errors.describe(given), errors.describe(name))
  end
  o = read_options(o)
  local from, flags = source.parse(given), own_flags(o)
  if from.kind ~= "cuda" and next(o) then
    errors.raise("kernel: %s is compiled already, so it takes no options", from.file)
  end
  local origin = { from.file, flags[1] and table.concat(flags, " ") }
  local arch = options.typed("kernel", "arch", o.arch, "string") or compiler.architecture()
  flags = { "-arch=" .. arch, "-lineinfo", "--pre-include=kernels/nvrtc_prelude.cuh", unpack(flags) }
  local built = program.build(from, name, flags)
  if device.gpu() and not o.arch then program.load(built) end
  return new_kernel { name = name, source = from, flags = flags, origin = origin, program = built, arch = o.arch }
end

-- One run of NVRTC, with tilua's embedded headers and the toolkit's on the include path.
local contents = require "tilua.base.contents"
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local native = require "tilua.base.native"

local C = native.C

---@class Recipe
---@field text string CUDA source
---@field file string what messages call it
---@field kernel? string the name whose symbol is wanted
---@field flags string[]

---@class Compiled
---@field cubin string
---@field ptx string empty unless the recipe names a kernel
---@field symbol string likewise
---@field compiler string the path of the NVRTC that made it

-- Headers that CUDA sources include by habit. NVRTC has their functions built in, and lacks the files.
local INTEGERS = '#include "core/types.h"\n'
local STAND_INS = {
  ["stdint.h"] = INTEGERS, cstdint = INTEGERS, ["stddef.h"] = "", cstddef = "", ["stdio.h"] = "", cstdio = "",
  ["stdlib.h"] = "", cstdlib = "", ["math.h"] = "", cmath = "", ["float.h"] = "", cfloat = "", ["limits.h"] = "",
  climits = "", ["assert.h"] = "", cassert = "", ["cuda_runtime.h"] = "",
}

local nvrtc = {}

---@param list string[] which must outlive the array
---@return ffi.cdata*
local function c_strings(list) return ffi.new("const char*[?]", #list + 1, list) end

---@return string[] names
---@return string[] texts
local function headers()
  local names, texts = native.embedded_names "^src/(.*)", {}
  for i, name in ipairs(names) do texts[i] = native.embedded("src/" .. name) end
  for name, text in pairs(STAND_INS) do names[#names + 1], texts[#texts + 1] = name, text end
  return names, texts
end

---The flags that find cuda_bf16.h, libcu++ and their like, if the toolkit's headers are installed.
---@param compiler string
---@return string[]
local function toolkit_flags(compiler)
  for _, root in ipairs { compiler:match "^(.*)/" .. "/..", os.getenv "CUDA_HOME" or "", "/usr/local/cuda", "/usr" } do
    if contents(root .. "/include/cuda_bf16.h") then
      return { "-I" .. root .. "/include", "-I" .. root .. "/include/cccl" }
    end
  end
  return {}
end

---The log, with "file(12):" as "file:12:", which editors and terminals can follow.
---@param log any a C string, or NULL
---@return string
local function readable(log)
  local text = log ~= nil and ffi.string(log) or ""
  return (("\n" .. text):gsub("\n([^\n]-)%((%d+)%): ", "\n%1:%2: "):match "^%s*(.*%S)" or "")
end

---@param op string
---@param recipe Recipe
---@param log string
local function refuse(op, recipe, log)
  local about_name = log:match "^__nv_name_map:%d+: error[^:]*: ([^\n]*)"
  if about_name then errors.raise("%s: %s has no kernel %s: %s", op, recipe.file, recipe.kernel, about_name) end
  errors.raise("%s: %s does not compile:\n%s", op, recipe.file, log ~= "" and log or ffi.string(C.tl_error()))
end

---@param op string
---@return string path of the library
local function open(op)
  local path = C.tl_nvrtc_open()
  native.check(path == nil and -1 or 0, op)
  return ffi.string(path)
end

---@param op string
---@param recipe Recipe
---@param ... string? more flags
---@return Compiled
---@return string log
local function run(op, recipe, ...)
  local compiler, names, texts = open(op), headers()
  local flags = { "--device-as-default-execution-space", unpack(recipe.flags) }
  for _, more in ipairs { toolkit_flags(compiler), { ... } } do
    for _, flag in ipairs(more) do flags[#flags + 1] = flag end
  end
  local held = { c_strings(names), c_strings(texts), c_strings(flags), names, texts, flags }
  local source = ffi.new("tl_source", recipe.text, recipe.file, recipe.kernel, #names, #flags, unpack(held, 1, 3))
  local out = ffi.gc(ffi.new "tl_compiled", C.tl_compiled_release) --[[@as any]]
  local status = C.tl_nvrtc_compile(source, out)
  native.keep(held)
  local log = readable(out.log)
  if status ~= 0 then refuse(op, recipe, log) end
  local compiled = { compiler = compiler, cubin = ffi.string(out.cubin, out.cubin_bytes), ptx = "", symbol = "" }
  if recipe.kernel then compiled.ptx, compiled.symbol = ffi.string(out.ptx), ffi.string(out.symbol) end
  C.tl_compiled_release(out)
  return compiled, log
end

---Warnings go to standard error.
---@param op string
---@param recipe Recipe
---@return Compiled
function nvrtc.compile(op, recipe)
  local compiled, log = run(op, recipe)
  if log ~= "" then io.stderr:write(log, "\n") end
  if compiled.cubin == "" then errors.raise("%s: NVRTC made no machine code; name a real architecture, sm_NN", op) end
  return compiled
end

---Compiles again, for what ptxas has to say of each function. It says nothing of code from NVRTC's own cache.
---@param op string
---@param recipe Recipe
---@return string
function nvrtc.report(op, recipe)
  open(op)
  return (select(2, run(op, recipe, "--ptxas-options=-v", C.tl_nvrtc_has_cache() and "--no-cache" or nil)))
end

return nvrtc

-- k:sass(): a user's kernel through the toolkit's disassembler.
local errors = require "tilua.base.errors"
local finally = require "tilua.base.finally"

-- A pipe does not give the exit status, so that is printed last.
local COMMAND = 'PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin" nvdisasm --print-code --print-line-info %s 2>&1; '
  .. 'printf "\\n$?"'
local NOT_FOUND = "127"

---@param cubin string
---@return string output
---@return string status
local function disassemble(cubin)
  local path = os.tmpname()
  return finally(function() os.remove(path) end, function()
    local file = assert(io.open(path, "wb"))
    assert(file:write(cubin))
    assert(file:close())
    local pipe = assert(io.popen(COMMAND:format(path)))
    local output = pipe:read "*a"
    pipe:close()
    return output:match "^(.*)\n(%d+)$"
  end)
end

---Each kernel of a cubin has a section, under a comment that names it.
---@param listing string
---@param symbol string
---@return string?
local function section_of(listing, symbol)
  local _, heading_end = listing:find(("\n//%%-+ %%.text%%.%s +%%-+\n"):format((symbol:gsub("%p", "%%%0"))))
  return heading_end and listing:sub(heading_end + 1, listing:find("\n//%-%-", heading_end) or -1):match "^.*%S"
end

---@param built Program
---@return string
return function(built)
  if built.image == built.ptx then
    errors.raise("sass: %s is PTX, which the driver compiles out of sight; give its source, or a cubin from ptxas",
      built.file)
  end
  local output, status = disassemble(built.image)
  if status == NOT_FOUND then
    errors.raise("sass: the disassembler, nvdisasm, is neither on the PATH nor in the CUDA toolkit's bin. Install the "
      .. "toolkit's cuda-nvdisasm package, as in `conda install -c conda-forge cuda-nvdisasm`")
  end
  if status ~= "0" then errors.raise("sass: nvdisasm has failed on %s: %s", built.file, output:match "^.*%S" or "") end
  local section = section_of(output, built.symbol)
  if not section then errors.raise("sass: %s has no kernel %s", built.file, built.symbol) end
  return section --[[@as string]]
end

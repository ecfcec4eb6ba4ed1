-- The bytes of small tensor files, spelt out from the formats' descriptions and not through T.save.
local ffi = require "ffi"
local cli = require "tests.support.cli"

local samples = {}

local folder = cli.folder()

---Writes a scratch file, and returns its path.
function samples.file(name, bytes) return cli.write(folder .. "/" .. name, bytes) end

---Numbers as elements of a C type.
function samples.pack(kind, list, big_endian)
  local parts = {}
  for i, value in ipairs(list) do
    parts[i] = ffi.string(ffi.new(kind .. "[1]", value), ffi.sizeof(kind))
    if big_endian then parts[i] = parts[i]:reverse() end
  end
  return table.concat(parts)
end

function samples.npy_with_header(header, data, version)
  local length = samples.pack((version or 1) == 1 and "uint16_t" or "uint32_t", { #header })
  return "\147NUMPY" .. string.char(version or 1, 0) .. length .. header .. data
end

---`o` may hold `fortran` and `version`.
function samples.npy(descr, shape, data, o)
  local header = "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n"
  o = o or {}
  return samples.npy_with_header(header:format(descr, o.fortran and "True" or "False", shape), data, o.version)
end

function samples.entry(name, dtype, shape, from, to)
  return ('"%s":{"dtype":"%s","shape":%s,"data_offsets":[%s,%s]}'):format(name, dtype, shape, from, to)
end

function samples.safetensors(entries, data)
  local header = "{" .. table.concat(entries, ",") .. "}"
  return samples.pack("uint64_t", { #header }) .. header .. data
end

---`kind` is such as "coordinate real general".
function samples.mtx(kind, ...) return table.concat({ "%%MatrixMarket matrix " .. kind, ... }, "\n") .. "\n" end

return samples

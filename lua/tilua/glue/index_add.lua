-- T.index_add. The host sorts the positions by the row that they name, so each row of the result has one writer, which
-- adds its terms in the order given: no atomics, and the same bits on every run.
local dispatch = require "tilua.dispatch"
local dtype = require "tilua.dtype"
local errors = require "tilua.errors"
local host = require "tilua.tensor.host"
local native = require "tilua.native"
local shape = require "tilua.shape"
local tensor = require "tilua.tensor"

local OP = { name = "index_add", backends = { "portable" } }

function OP.launch(call, plan)
  local base, src, sorted = unpack(call.inputs)
  native.check(native.C.tl_glue_index_add(tensor.c_view(call.outputs[1]), tensor.c_view(base), tensor.c_view(src),
    tensor.pointer(sorted), plan.backend == "reference"), "index_add")
end

---A counting sort. Entries r and r + 1 of the result bound the later entries that list the sources of row r.
---@param positions any[]
---@param out Tensor
---@return Tensor
local function sort_by_row(positions, out)
  local rows, entries, targets = out.dims[1], {}, {}
  for i = 1, rows + 1 + #positions do entries[i] = 0 end
  for i = 1, #positions do
    local row = positions[i]
    if type(row) ~= "number" or row % 1 ~= 0 or row < 0 or row >= rows then
      row = shape.whole("index_add", ("position %d of positions, a row of out,"):format(i - 1), row, 0, rows - 1)
    end
    targets[i], entries[row + 1] = row + 1, entries[row + 1] + 1
  end
  for r = 1, rows + 1 do entries[r] = entries[r] + (entries[r - 1] or rows + 1) end
  for i = #positions, 1, -1 do
    local slot = entries[targets[i]]
    entries[slot], entries[targets[i]] = i - 1, slot - 1
  end
  return host.from_list(entries, "i64", out.device)
end

---@type table<Tensor, { version: integer, rows: integer, sorted: Tensor }>
local cache = setmetatable({}, { __mode = "k" })

---A tensor of positions is read again only after it has been written to.
---@param positions Tensor|integer[]
---@param out Tensor
---@return Tensor
local function sorted_positions(positions, out)
  if not tensor.is(positions) then return sort_by_row(positions, out) end
  ---@cast positions Tensor
  local known, version = cache[positions], positions.storage.version
  if not (known and known.version == version and known.rows == out.dims[1] and known.sorted.device == out.device) then
    known = { version = version, rows = out.dims[1], sorted = sort_by_row(host.read("index_add", positions), out) }
    cache[positions] = known
  end
  return known.sorted
end

---@param positions any
---@return integer
local function count_positions(positions)
  if not tensor.is(positions) then
    return shape.list_length(positions)
      or errors.raise("index_add: positions must be a list or a tensor, got %s",
        errors.describe(positions)) --[[@as any]]
  end
  if #tensor.expect("index_add", "positions", positions).dims ~= 1 or dtype.is_float[positions.dtype] then
    errors.raise("index_add: positions must be i32 or i64 with one axis, got %s %s", positions.dtype,
      shape.format(positions.dims))
  end
  return positions.dims[1]
end

---@param out Tensor
---@param count integer
---@param src Tensor
local function validate(out, count, src)
  if #out.dims == 0 then errors.raise "index_add: out has no axes, and needs rows to add to" end
  local wanted = { count, unpack(out.dims, 2) }
  if not shape.equal(src.dims, wanted) then
    errors.raise("index_add: src has the shape %s; %d positions into out %s need %s", shape.format(src.dims), count,
      shape.format(out.dims), shape.format(wanted))
  end
  if src.device ~= out.device then
    errors.raise("index_add: out is on the %s and src on the %s", out.device:upper(), src.device:upper())
  end
  if dtype.is_float[src.dtype] and not dtype.is_float[out.dtype] then
    errors.raise("index_add: src is %s, which out, of %s, cannot hold", src.dtype, out.dtype)
  end
  if tensor.overlaps(out, src) then errors.raise "index_add: src overlaps out; pass src:clone()" end
end

---Adds row i of src to row positions[i] of out.
---@param out Tensor
---@param positions Tensor|integer[]
---@param src Tensor
---@return Tensor out
return function(out, positions, src)
  validate(tensor.expect("index_add", "out", out), count_positions(positions), tensor.expect("index_add", "src", src))
  local touched = math.min(tensor.count(src), tensor.count(out)) * dtype.size[out.dtype]
  dispatch.run {
    op = OP, device = out.device, inputs = { out, src, sorted_positions(positions, out) }, outputs = { out },
    flops = tensor.count(src), bytes = tensor.bytes(src) + 2 * touched,
  }
  return out
end

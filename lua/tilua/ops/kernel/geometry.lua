-- The grid, block, cluster and shared memory of a user's launch.
local errors = require "tilua.base.errors"
local ffi = require "ffi"
local options = require "tilua.base.options"
local shape = require "tilua.tensor.shape"

local LIMITS = { grid = { 2 ^ 31 - 1, 65535, 65535 }, block = { 1024, 1024, 64 }, cluster = { 16, 16, 16 } }

local geometry = {}

---@param op string
---@param name "grid"|"block"|"cluster"
---@param given any
---@return integer[] three sizes
local function parse_sizes(op, name, given)
  if shape.number(given) then given = { given } end
  local length, sizes = shape.list_length(given), {}
  if not length or length < 1 or length > 3 then
    errors.raise("%s: %s must be a number or a list of up to three, got %s", op, name, errors.describe(given))
  end
  for i, most in ipairs(LIMITS[name]) do
    local label = ("%s.%s"):format(name, ("xyz"):sub(i, i))
    sizes[i] = shape.whole(op, label, i > length and 1 or given[i], name == "grid" and 0 or 1, most)
  end
  return sizes
end

---@param op string
---@param o table
---@return any parsed a tl_geometry, or nil if the grid is empty
---@return integer threads
function geometry.parse(op, o)
  local grid, block = parse_sizes(op, "grid", o.grid), parse_sizes(op, "block", o.block)
  local cluster = parse_sizes(op, "cluster", o.cluster or 1)
  local shared = options.integer(op, "shared", o.shared, 0, 2 ^ 31 - 1) or 0
  for i = 1, 3 do
    if grid[i] % cluster[i] ~= 0 then
      errors.raise("%s: the grid %s is not made of whole clusters of %s", op, shape.format(grid), shape.format(cluster))
    end
  end
  local parsed = ffi.new("tl_geometry", { grid = grid, block = block, cluster = cluster, shared = shared })
  return shape.count(grid) > 0 and parsed or nil, shape.count(block)
end

---@param op string
---@param threads integer
---@param built Program that has been loaded
function geometry.vet_threads(op, threads, built)
  if threads > built.most_threads then
    errors.raise("%s: the block has %d threads, and this kernel's registers and launch bounds allow %d", op, threads,
      built.most_threads)
  end
end

return geometry

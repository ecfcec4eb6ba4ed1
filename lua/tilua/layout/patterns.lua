-- The attention patterns. Each is a union of parts, and each part says which block columns one block row keeps.
local arguments = require "tilua.layout.arguments"
local errors = require "tilua.errors"
local layout = require "tilua.layout.layout"
local options = require "tilua.options"
local sampler = require "tilua.layout.sampler"

---What a pattern is made from.
---@class PatternRequest
---@field op string
---@field given table the user's arguments
---@field n integer blocks along a side
---@field causal boolean
---@field per_head boolean

---@alias BlockRange { from: integer, to: integer }

local patterns = {}

---@param p PatternRequest
---@param name string
---@param default integer
---@param least integer
---@return integer
local function block_count(p, name, default, least)
  local count = options.integer(p.op, name, p.given[name], least) or default
  if count > p.n and p.n > 0 then errors.raise("%s: %s is %d, but seq holds only %d blocks", p.op, name, count, p.n) end
  return count
end

---@param p PatternRequest
---@param name string
---@param least integer
---@return integer[]?
local function integer_list(p, name, least)
  local given, list = p.given[name], {}
  if given == nil then return nil end
  if errors.describe(given) ~= "a table" then
    errors.raise("%s: %s must be a list of whole numbers, got %s", p.op, name, errors.describe(given))
  end
  for key in pairs(given) do
    local i = #list + 1
    if given[i] == nil then
      errors.raise("%s: %s must be a list, but has the key %s", p.op, name, errors.describe(key))
    end
    list[i] = options.integer(p.op, ("%s[%d]"):format(name, i), given[i], least)
  end
  return list
end

---@param p PatternRequest
---@return BlockRange[]
local function listed_ranges(p)
  local starts, ends = integer_list(p, "global_indices", 0) or { 0 }, integer_list(p, "global_end_indices", 0)
  if ends and #ends ~= #starts then
    errors.raise("%s: global_indices has %d entries but global_end_indices has %d", p.op, #starts, #ends)
  end
  local ranges = {}
  for i, from in ipairs(starts) do
    local to = ends and ends[i] or from + 1
    if from >= to then
      errors.raise("%s: global_indices[%d] is %d, which is not below its end, %d", p.op, i, from, to)
    end
    ranges[i] = { from = from, to = to }
  end
  return ranges
end

---@param p PatternRequest
---@return boolean
local function wants_global_rows(p)
  local wanted = options.typed(p.op, "global_rows", p.given.global_rows, "boolean") or false
  if wanted and p.causal then
    errors.raise("%s: global_rows cannot go with causal: those rows would look ahead", p.op)
  end
  return wanted
end

---@param p PatternRequest
---@return RowPattern
local function band(p)
  local reach = math.floor(block_count(p, "window_blocks", 3, 1) / 2)
  return function(keep, _, r) keep(r - reach, r + reach + 1) end
end

---Windows along the diagonal, of the listed sizes; the last size repeats.
---@param p PatternRequest
---@param sizes integer[]
---@return RowPattern
local function windows(p, sizes)
  local index, from, to = 0, 0, 0
  return function(keep, _, r)
    if r == 0 then index, to = 0, 0 end
    if r == to then
      index = math.min(index + 1, #sizes)
      from, to = to, to + sizes[index]
    end
    keep(from, p.causal and r + 1 or to)
  end
end

---Global ranges as columns, and as whole rows too if `fill_rows`.
---@param p PatternRequest
---@param ranges_of fun(h: integer): BlockRange[]
---@param fill_rows boolean
---@return RowPattern
local function globals(p, ranges_of, fill_rows)
  local ranges = {}
  return function(keep, h, r)
    if r == 0 then ranges = ranges_of(h) end
    for _, range in ipairs(ranges) do
      if r >= range.from or not p.causal then keep(range.from, range.to) end
      if fill_rows and range.from <= r and r < range.to then keep(0, p.n) end
    end
  end
end

---@param p PatternRequest
---@param default integer
---@return RowPattern
local function random_columns(p, default)
  local count = block_count(p, "random_blocks", default, 0)
  if count == 0 then return function() end end
  local sample = sampler(p.op, p.given.seed)
  return function(keep)
    for _, c in ipairs(sample(count, p.n)) do keep(c, c + 1) end
  end
end

---@param ... RowPattern
---@return RowPattern
local function union(...)
  local parts = { ... }
  return function(keep, h, r)
    for _, part in ipairs(parts) do part(keep, h, r) end
  end
end

---Clears the blocks above the diagonal if the request is causal.
---@param p PatternRequest
---@param pattern RowPattern
---@return RowPattern
local function cut(p, pattern)
  if not p.causal then return pattern end
  return function(keep, h, r)
    pattern(function(from, to) keep(from, math.min(to, r + 1)) end, h, r)
  end
end

---@param name string
---@param own_options string[]
---@param make fun(p: PatternRequest): RowPattern
---@param causal_by_default? boolean
---@return fun(given: table): Layout
local function define(name, own_options, make, causal_by_default)
  local op = "layout." .. name
  local read = options.reader(op, { "seq", "block", "heads", "per_head", "causal", "seed", unpack(own_options) })
  return function(given)
    given = read(given)
    local block, heads = arguments.block(op, given.block), arguments.heads(op, given.heads)
    local n = arguments.blocks_in(op, "seq", given.seq, block)
    local per_head = options.typed(op, "per_head", given.per_head, "boolean") or false
    local causal = options.typed(op, "causal", given.causal, "boolean")
    if causal == nil then causal = causal_by_default or false end
    options.integer(op, "seed", given.seed, 0)
    local pattern = make { op = op, given = given, n = n, causal = causal, per_head = per_head }
    local built = layout.build(op, { block = block, heads = per_head and heads or 1, block_rows = n, block_cols = n },
      pattern)
    return per_head and built or layout.repeat_head(op, built, heads)
  end
end

---The fixed pattern's global ranges: the last blocks of each window for head 0, the ones before those for head 1, ...
---@param p PatternRequest
---@param window integer
---@return fun(h: integer): BlockRange[]
local function window_summaries(p, window)
  local width = block_count(p, "global_blocks", 1, 1)
  local kinds = options.integer(p.op, "global_patterns", p.given.global_patterns, 1) or 1
  if window % width ~= 0 then
    errors.raise("%s: local_blocks is %d, which is not a multiple of global_blocks, %d", p.op, window, width)
  elseif kinds > window / width then
    errors.raise("%s: global_patterns is %d, but local_blocks / global_blocks allows only %d", p.op, kinds,
      window / width)
  elseif kinds > 1 and not p.per_head then
    errors.raise("%s: global_patterns is %d, which needs per_head = true", p.op, kinds)
  end
  return function(h)
    local ranges = {}
    for start = 0, p.n - 1, window do
      local from = math.min(start + window - (1 + h % kinds) * width, p.n - width)
      ranges[#ranges + 1] = { from = from, to = from + width }
    end
    return ranges
  end
end

patterns.dense = define("dense", {}, function(p)
  return cut(p, function(keep) keep(0, p.n) end)
end)

patterns.fixed = define("fixed", { "local_blocks", "global_blocks", "global_patterns", "global_rows" }, function(p)
  local window = options.integer(p.op, "local_blocks", p.given.local_blocks, 1) or 4
  return union(windows(p, { window }), globals(p, window_summaries(p, window), wants_global_rows(p)))
end)

patterns.variable = define("variable",
  { "local_blocks", "global_indices", "global_end_indices", "global_rows", "random_blocks" }, function(p)
    local sizes, ranges = integer_list(p, "local_blocks", 1) or { 4 }, listed_ranges(p)
    if #sizes == 0 then errors.raise("%s: local_blocks is empty; it needs at least one window size", p.op) end
    local listed = globals(p, function() return ranges end, wants_global_rows(p))
    return union(windows(p, sizes), listed, random_columns(p, 0))
  end)

patterns.bigbird = define("bigbird", { "window_blocks", "global_blocks", "random_blocks" }, function(p)
  local ranges = { { from = 0, to = block_count(p, "global_blocks", 1, 0) } }
  return cut(p, union(globals(p, function() return ranges end, true), band(p), random_columns(p, 1)))
end)

patterns.longformer = define("longformer", { "window_blocks", "global_indices", "global_end_indices" }, function(p)
  local ranges = listed_ranges(p)
  return cut(p, union(globals(p, function() return ranges end, true), band(p)))
end)

patterns.sliding_window = define("sliding_window", { "window_blocks" }, function(p) return cut(p, band(p)) end, true)

return patterns

-- Random choices and operands, for property tests. They follow math.randomseed and T.seed.
local T = require "tilua"

local draw = {}

local random = math.random

function draw.pick(list) return list[random(#list)] end
function draw.chance(p) return random() < p end

local pick, chance = draw.pick, draw.chance

---Random values in a view that may be transposed, padded or misaligned, with NaN all around it.
function draw.strided(dims, dtype, scale)
  local rank, stored, ranges = #dims, { unpack(dims) }, {}
  local turned = rank >= 2 and chance(0.4)
  if turned then stored[rank], stored[rank - 1] = dims[rank - 1], dims[rank] end
  local style = pick { "tight", "tight", "padded", "odd" }
  for axis = 1, rank do
    local before = style == "odd" and random(0, 1) or style == "padded" and axis == rank and 8 * random(0, 1) or 0
    local after = style == "odd" and random(0, 2) or style == "padded" and axis == rank and -stored[axis] % 8 or 0
    ranges[axis], stored[axis] = { before, before + stored[axis] }, before + stored[axis] + after
  end
  local view = T.full(stored, 0 / 0, dtype):slice(unpack(ranges))
  return (turned and view:t() or view):copy(T.randn(dims, { dtype = dtype, scale = scale }))
end

---Dims that broadcast to these.
function draw.thinned(dims)
  local some = {}
  for axis = random(#dims + 1), #dims do some[#some + 1] = chance(0.3) and 1 or dims[axis] end
  return some
end

---How many blocks share a row. TILUA_TEST_CLUSTER sets the most.
function draw.cluster() return math.min(2 ^ math.random(0, 4), tonumber(os.getenv "TILUA_TEST_CLUSTER") or 16) end

return draw

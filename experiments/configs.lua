-- One product under the configs that T.configs lists, each beside the one that the heuristic picks. `--tune` is the
-- quick way to the winner; this shows the field.
--   tilua run experiments/configs.lua m=16 n=14336 k=4096 count=1000
local T = require "tilua"

local is_quick = T.flags.quick or T.device() == "cpu"
local size = is_quick and 64 or 2048
local m, n, k = T.arg("m", size), T.arg("n", size), T.arg("k", size)
local a, b = T.randn({ m, k }, { seed = 1 }), T.randn({ n, k }, { seed = 2 }):t()

local function product(config) return function() return T.gemm(a, b, { config = config }) end end

local function name(c)
  return ("%dx%d%s cluster %dx%d swizzle %d %s%s%s%s%s"):format(c.tile_m, c.tile_n, c.pingpong and " pingpong" or "",
    c.cluster_m, c.cluster_n, c.swizzle, c.scheduler, c.swap_ab and " swap_ab" or "", c.light and " light" or "",
    c.peel and " peel" or "", c.split_k > 1 and (" split_k %d merge %s"):format(c.split_k, c.merge) or "")
end

local listed, configs = T.configs(product()), {}
local count = math.min(T.arg("count", is_quick and 2 or 12), #listed)
for i = 1, count do configs[i] = listed[1 + math.floor((i - 1) * #listed / count)] end
print(#listed == 0 and "The CPU reference has no configs, so only the default runs here."
  or ("%d of the %d listed configs, evenly spaced; count=N takes more."):format(count, #listed))

T.experiment {
  name = "configs",
  sweep = { m = m, n = n, k = k },
  baseline = "heuristic",
  case = function()
    local variants = { heuristic = product "heuristic" }
    for _, config in ipairs(configs) do variants[name(config)] = product(config) end
    return variants
  end,
}

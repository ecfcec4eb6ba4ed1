-- What routing costs a mixture-of-experts layer. `layer` is the router, top-k, the sort, both products and the combine;
-- `products` is those two products alone, under a routing made beforehand. layers/routed_moe.lua is the layer.
local T = require "tilua"
local routed_moe = require "layers.routed_moe"

T.experiment {
  name = "moe_layer",
  sweep = { tokens = { 16, 4096 }, experts = 64, top = 8, width = 2048, hidden = 1024, dtype = "bf16" },
  quick = { tokens = 24, experts = 4, top = 2, width = 32, hidden = 16 },
  baseline = "products",
  agree = false,
  case = function(p)
    local layer, x = routed_moe.random(p), T.randn({ p.tokens, p.width }, p.dtype)
    local routing = routed_moe.route(layer, x)
    return {
      layer = function() return routed_moe.forward(layer, x) end,
      products = function() return routed_moe.experts(layer, x, routing) end,
    }
  end,
}

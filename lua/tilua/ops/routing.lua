-- The ops that choose rows and move them: topk, route, take, index_copy and index_add. Their rules are in
-- src/ops/routing.
local arguments = require "tilua.ops.arguments"
local made_on_device = require("tilua.ops.positions").made_on_device
local options = require "tilua.base.options"
local request = require "tilua.ops.request"

local C = require("tilua.base.native").C

local routing = {}

local topk_options = arguments.reader("topk", "tl_routing_options", { "backend" })

---@param x Tensor
---@param k integer
---@param o? table
---@return Tensor values
---@return Tensor positions
function routing.topk(x, k, o)
  local r = request.start "topk"
  local values, places = r:serve(C.tl_request_topk(r.c, r:dense("x", x), r:whole("k", k)[0], topk_options(r, o)))
  return values, made_on_device(places)
end

local route_options = arguments.reader("route", "tl_routing_options", { "backend" })

---@param experts Tensor
---@param count integer
---@param o? table
---@return Tensor offsets
---@return Tensor gather
---@return Tensor slots
function routing.route(experts, count, o)
  local r = request.start "route"
  local offsets, gather, slots = r:serve(C.tl_request_route(r.c, r:indices("experts", experts),
    r:whole("count", count)[0], route_options(r, o)))
  return made_on_device(offsets), made_on_device(gather), made_on_device(slots)
end

local take_options = arguments.reader("take", "tl_take_options", { "weights", "dtype", "out", "backend" })

---@param x Tensor
---@param places Tensor|integer[]
---@param o? table
---@return Tensor
function routing.take(x, places, o)
  local r = request.start "take"
  return r:serve(C.tl_request_take(r.c, r:dense("x", x), r:indices("positions", places), take_options(r, o)))
end

---@param op string
---@return fun(out: Tensor, places: Tensor|integer[], src: Tensor, o: nil): Tensor
local function scattering(op)
  local fill_in = C["tl_request_" .. op]
  return function(out, places, src, o)
    options.none(op, o)
    local r = request.start(op)
    return r:serve(fill_in(r.c, r:dense("out", out), r:indices("positions", places), r:dense("src", src)))
  end
end

routing.index_copy, routing.index_add = scattering "index_copy", scattering "index_add"

return routing

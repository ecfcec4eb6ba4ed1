-- What the warps do in a ping-pong product and in causal attention. It prints the shares, and draws two pictures.
--   folder=docs    where the pictures go
local T = require "tilua"

if T.device() == "cpu" then return print "A timeline watches kernels, so it needs a GPU." end

local folder, size = T.arg("folder", "."), T.flags.quick and 512 or 4096

local x, w = T.randn { size, size / 2 }, T.randn({ size / 2, size }, { scale = 0.02 })
local o = { epilogue = T.chain():bias(T.randn { size }):gelu_erf() }
local hopper = T.explain(function() return T.gemm(x, w, o) end)[1].backend == "hopper"
o.config = hopper and { tile_m = 128, tile_n = 192, pingpong = true } or nil
print(T.timeline(function() return T.gemm(x, w, o) end, { file = folder .. "/timeline_product.svg" }))

local q, k, v = T.randn { 1, 16, size, 128 }, T.randn { 1, 16, size, 128 }, T.randn { 1, 16, size, 128 }
print(T.timeline(function() return T.attention(q, k, v, { causal = true }) end,
  { file = folder .. "/timeline_attention.svg" }))

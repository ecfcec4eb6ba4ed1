-- The scoreboard's rows about whole layers: one of Llama-3-8B, and a mixture of experts. Nothing here is tuned.
local T = require "tilua"
local llama = require "layers.llama"
local routed_moe = require "layers.routed_moe"

local REPLAYS = 500

local rows = {}

---@param quick boolean
---@param seq integer
---@return LlamaLayer, LlamaPlace, integer width
local function llama_layer(quick, seq)
  local p = quick and { width = 32, heads = 4, key_heads = 2, hidden = 48 }
    or { width = 4096, heads = 32, key_heads = 8, hidden = 14336 }
  return llama.random(p), llama.place(seq, llama.frequencies(p.width / p.heads, 500000)), p.width
end

for _, pass in ipairs { { "forward", 5550 }, { "with backward", 18050, saves = true } } do
  rows[#rows + 1] = { name = "Llama layer on 8192 tokens, " .. pass[1], us = pass[2], untuned_only = true,
    case = function(quick)
      local seq = quick and 16 or 8192
      local layer, at, width = llama_layer(quick, seq)
      local x, dy = T.randn { 1, seq, width }, T.randn { 1, seq, width }
      return { ours = function()
        local y, saved = llama.forward(layer, x, at, { saves = pass.saves })
        return y, pass.saves and llama.backward(layer, saved, dy, at, false)
      end }
    end }
end

rows[#rows + 1] = { name = "Llama layer decoding at 4096, captured, by the wall clock", most = 200, unit = "us",
  measure = function(quick)
    local context = quick and 16 or 4096
    local layer, at, width = llama_layer(quick, context)
    local x, cache = T.randn { 1, 1, width }, T.randn(llama.cache(layer, 1, context).shape)
    at.positions, at.lengths = T.full({ 1 }, context - 1, "i32"), T.full({ 1 }, context, "i32")
    local step = T.with({ config = "heuristic" }, T.capture, function()
      return (llama.forward(layer, x, at, { cache = cache }))
    end)
    T.assert_check(step)
    if quick then return nil end
    local function time_replays()
      local start = T.clock()
      for _ = 1, REPLAYS do step() end
      T.synchronize()
      return 1e6 * (T.clock() - start) / REPLAYS
    end
    time_replays() -- warms the card up
    return time_replays()
  end }

rows[#rows + 1] = { name = "logsumexp and drop against the plain product, 8192x128256x4096", ratio = 1 / 1.03,
  untuned_only = true, case = function(quick)
    local tokens, vocabulary, width = unpack(quick and { 8, 50, 16 } or { 8192, 128256, 4096 })
    local x, w = T.randn { tokens, width }, T.randn({ vocabulary, width }, { scale = width ^ -0.5 })
    return { ours = function() return T.gemm(x, w:t(), { epilogue = T.chain():logsumexp(-1):drop() }) end,
      peer = function() return T.gemm(x, w:t()) end }
  end }

rows[#rows + 1] = { name = "experts with their routing against their two products", ratio = 1 / 1.15,
  untuned_only = true, case = function(quick)
    local p = quick and { tokens = 8, experts = 4, top = 2, width = 16, hidden = 8 }
      or { tokens = 4096, experts = 64, top = 8, width = 2048, hidden = 1024 }
    local layer, x = routed_moe.random(p), T.randn { p.tokens, p.width }
    local routing = routed_moe.route(layer, x)
    return { ours = function() return routed_moe.forward(layer, x) end,
      peer = function() return routed_moe.experts(layer, x, routing) end }
  end }

return rows

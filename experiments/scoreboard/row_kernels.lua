-- The scoreboard's rows about norms, losses and routing, on 2^28 elements. A peer is the copy kernel. Nothing is tuned.
local T = require "tilua"

local ELEMENTS, WIDTHS, OF_A_COPY = 2 ^ 28, { 768, 4096, 50257, 131072 }, 0.95

local rows = {}

---@param op string
---@param width integer
---@param us? number the bar, if that is not a copy
---@param make fun(x: Tensor): function
local function add(op, width, us, make)
  rows[#rows + 1] = { name = ("%s, rows of %d"):format(op, width), us = us, ratio = not us and OF_A_COPY or nil,
    untuned_only = true, case = function(quick)
      local x = T.randn { quick and 2 or math.floor(ELEMENTS / width), width }
      return { ours = make(x), peer = not us and function() return x:clone() end or nil }
    end }
end

---@param op string
---@param x Tensor
---@return table
local function norm_options(op, x)
  return { weight = T.randn { x.shape[2] }, bias = op == "layernorm" and T.randn { x.shape[2] } or nil }
end

for _, op in ipairs { "rmsnorm", "layernorm" } do
  for _, width in ipairs(WIDTHS) do
    add(op, width, nil, function(x)
      local o = norm_options(op, x)
      return function() return T[op](x, o) end
    end)
  end
  for _, bar in ipairs { { 4096, 555 }, { 131072, 700 } } do
    add(op .. "_backward", bar[1], bar[2], function(x)
      local dy, o = T.randn(x.shape), norm_options(op, x)
      return function() return T[op .. "_backward"](dy, x, o) end
    end)
  end
end

for _, width in ipairs(WIDTHS) do
  add("cross_entropy", width, 184, function(logits)
    local targets = T.randint({ logits.shape[1] }, 0, width)
    return function() return T.cross_entropy(logits, targets) end
  end)
  add("cross_entropy_backward", width, 370, function(logits)
    local targets, dloss = T.randint({ logits.shape[1] }, 0, width), T.rand({ logits.shape[1] }, "f32")
    local _, lse = T.cross_entropy(logits, targets)
    return function() return T.cross_entropy_backward(dloss, logits, targets, lse) end
  end)
  add("take", width, nil, function(x)
    local order = {}
    for i = 1, x.shape[1] do
      local j = math.random(i)
      order[i] = order[j]
      order[j] = i - 1
    end
    local shuffled = T.tensor(order, "i32")
    return function() return T.take(x, shuffled) end
  end)
end

add("rope", 128, nil, function(x)
  local seq = math.min(x.shape[1], 8192)
  local heads = x:reshape { -1, seq, math.min(32, x.shape[1] / seq), 128 }:permute(0, 2, 1, 3)
  local out = T.empty(x.shape):reshape { -1, seq, heads.shape[2], 128 }:permute(0, 2, 1, 3)
  local cos, sin = T.rand({ seq, 64 }, "f32"), T.rand({ seq, 64 }, "f32")
  return function() return T.rope(heads, cos, sin, { out = out }) end
end)

rows[#rows + 1] = { name = "topk 8 of 256 and route, 16384 tokens", us = 30, untuned_only = true, case = function(quick)
  local scores = T.randn { quick and 16 or 16384, 256 }
  return { ours = function() return T.route(select(2, T.topk(scores, 8)), 256) end }
end }

return rows

-- Cross-entropy and its gradient, on inputs whose results are known.
local T = require "tilua"
local test = require "tilua.test"

test("logits that are mostly -inf", function()
  local width = 131072
  local logits = T.full({ 1, width }, -math.huge)
  logits:slice({ 0, 1 }, { width - 2, width }):copy(T.zeros { 1 })
  local loss, lse = T.cross_entropy(logits, { width - 1 })
  test.close(loss:get(0), 0.693147, { atol = 1e-6 })
  local gradient = T.cross_entropy_backward(1, logits, { width - 1 }, lse)
  test.equal({ gradient:get(0, width - 2), gradient:get(0, width - 1), gradient:abs():sum() }, { 0.5, -0.5, 1 })
end)

test("large logits keep a small loss", function()
  local loss = T.cross_entropy(T.tensor({ { 1e6, 1e6 - 1 } }, "f32"), { 0 })
  test.close(loss:get(0), math.log(1 + math.exp(-1)))
end)

test("an ignored row has no loss and no gradient whatever it holds, and still its lse", function()
  local logits, targets = T.tensor { { 0, 0 }, { 0 / 0, math.huge }, { 0, 0 } }, { -100, -100, 1 }
  local loss, lse = T.cross_entropy(logits, targets)
  test.equal({ loss:get(0), loss:get(1), lse:get(0), lse:get(1) }, { 0, 0, lse:get(2), 0 / 0 })
  test.equal(T.cross_entropy_backward(2, logits, targets, lse, { out = logits }), { { 0, 0 }, { 0, 0 }, { 1, -1 } })
end)

test("sizes of 0", function()
  test.equal(T.cross_entropy(T.zeros { 0, 5 }, {}).shape, { 0 })
  local loss, lse = T.cross_entropy(T.zeros { 1, 0 }, { -100 })
  test.equal({ loss:table(), lse:table() }, { { 0 }, { -math.huge } })
end)

test("mistakes", function()
  local logits, lse = T.zeros { 2, 3 }, T.zeros({ 2 }, "f32")
  for message, call in pairs {
    ["cross_entropy: position 1 of targets is 3; it must be at least 0 and below 3, or be ignore, -100"] = function()
      T.cross_entropy(logits, T.tensor({ 0, 3 }, "i64"))
    end,
    ["position 0 of targets is -100"] = function() T.cross_entropy(logits, { -100, 0 }, { ignore = -1 }) end,
    ["cross_entropy: targets has the shape (3); it must be (2)"] = function() T.cross_entropy(logits, { 0, 0, 0 }) end,
    ["cross_entropy: targets is f32; it must be i32 or i64"] = function() T.cross_entropy(logits, lse) end,
    ["cross_entropy: ignore must be a whole number"] = function()
      T.cross_entropy(logits, { 0, 0 }, { ignore = 0.5 })
    end,
    ["cross_entropy_backward: lse has the shape (2, 3); it must be (2)"] = function()
      T.cross_entropy_backward(1, logits, { 0, 0 }, logits)
    end,
    ["cross_entropy_backward: dloss has the shape (3); it must be (2)"] = function()
      T.cross_entropy_backward(T.ones { 3 }, logits, { 0, 0 }, lse)
    end,
    ["cross_entropy_backward: dloss must be a tensor or a number"] = function()
      T.cross_entropy_backward("1", logits, { 0, 0 }, lse)
    end,
  } do
    test.raises(call, message)
  end
end)

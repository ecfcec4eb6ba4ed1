-- The layers in experiments/layers/, in f64: results against plain formulas, and gradients against finite differences.
local T = require "tilua"
local attention = require "experiments.layers.attention"
local llama = require "experiments.layers.llama"
local moe = require "experiments.layers.moe"
local routed_moe = require "experiments.layers.routed_moe"
local test = require "tilua.test"

local function randn(shape) return T.randn(shape, "f64") end

-- Holds `gradient` to the slope of loss() as x moves in a random direction.
local function matches_slope(loss, x, gradient, label, rtol)
  local start, direction, step = x:clone(), randn(x.shape), 1e-5
  local function loss_at(distance)
    x:copy(start + direction * distance)
    return loss()
  end
  local slope = (loss_at(step) - loss_at(-step)) / (2 * step)
  x:copy(start)
  test.equal(gradient.shape, x.shape, label)
  test.close((gradient:to "f64" * direction):sum(), slope, { rtol = rtol or 1e-6 }, label)
end

local function in_reference(name, fn)
  test(name, function()
    T.seed(1)
    math.randomseed(1)
    T.with({ backend = "reference" }, fn)
  end)
end

-- More experts than rows, so some get none.
local SIZES = { tokens = 5, width = 6, hidden = 4, experts = 12, top = 2, dtype = "f64" }

local function each_row(layer, visit)
  local offsets, tokens = layer.offsets:table(), layer.tokens:table()
  for expert = 0, #offsets - 2 do
    for row = offsets[expert + 1], offsets[expert + 2] - 1 do visit(row, tokens[row + 1], expert) end
  end
end

local function token_rows(layer, x)
  local rows = T.zeros({ layer.tokens.shape[1], x.shape[2] }, "f64")
  each_row(layer, function(row, token) rows:slice({ row, row + 1 }):copy(x:slice { token, token + 1 }) end)
  return rows
end

in_reference("each token is routed to `top` different experts", function()
  local counts, seen = { 0, 0, 0, 0, 0 }, {}
  each_row(moe.random(SIZES), function(_, token, expert)
    test.ok(not seen[token .. " " .. expert])
    counts[token + 1], seen[token .. " " .. expert] = counts[token + 1] + 1, true
  end)
  test.equal(counts, { 2, 2, 2, 2, 2 })
end)

in_reference("the MoE layer is the weighted sum of each token's experts", function()
  local layer, x, want = moe.random(SIZES), randn { 5, 6 }, T.zeros({ 5, 6 }, "f64")
  each_row(layer, function(row, token, expert)
    local function column(w, j) return w:slice({ expert, expert + 1 }, {}, { j, j + 1 }):t() end
    local input, output = x:slice { token, token + 1 }, want:slice { token, token + 1 }
    for j = 0, SIZES.hidden - 1 do
      local gate, value = (input * column(layer.up, 2 * j)):sum(), (input * column(layer.up, 2 * j + 1)):sum()
      local hidden = gate / (1 + math.exp(-gate)) * value * layer.shares:get(row, 0)
      output:copy(output + column(layer.down, j):sum(0) * hidden)
    end
  end)
  test.close(moe.forward(layer, x, layer.tokens), want)
  test.close(moe.forward(layer, token_rows(layer, x)), want)
end)

for _, gathers in ipairs { true, false } do
  in_reference("the MoE gradients, " .. (gathers and "gathering" or "from copied rows"), function()
    local layer, x, dy = moe.random(SIZES), randn { 5, 6 }, randn { 5, 6 }
    local function loss() return (moe.forward(layer, x, layer.tokens) * dy):sum() end
    local _, saved = moe.forward(layer, x, layer.tokens)
    local inputs = gathers and { x, dy, layer.tokens } or { token_rows(layer, x), token_rows(layer, dy) }
    local dx, dup, ddown = moe.backward(layer, saved, unpack(inputs))
    matches_slope(loss, x, dx, "x")
    matches_slope(loss, layer.up, dup, "up")
    matches_slope(loss, layer.down, ddown, "down")
  end)
end

local SHAPE = { 2, 2, 48, 4 }
local LAYOUT = T.layout.from_strings { { "110", "010", "101" }, { "001", "111", "100" } }

in_reference("sparse attention is dense attention under the layout's mask", function()
  local q, k, v = randn(SHAPE), randn(SHAPE), randn(SHAPE)
  local mask = T.to_sparse(T.ones({ 48, 48 }, "f64"), LAYOUT):to_dense()
  local powers = T.apply(T.gemm(q, k:t()) / 2, T.chain():exp()) * mask
  test.close(attention.forward(q, k, v, LAYOUT), T.gemm(powers / powers:sum(3):reshape { 2, 2, 48, 1 }, v))
end)

for _, layout in ipairs { LAYOUT, false } do
  in_reference(("the gradients of %s attention"):format(layout and "sparse" or "dense"), function()
    local q, k, v, dout = randn(SHAPE), randn(SHAPE), randn(SHAPE), randn(SHAPE)
    local function forward() return attention.forward(q, k, v, layout or nil) end
    local function loss() return (forward() * dout):sum() end
    local dq, dk, dv = attention.backward(dout, select(2, forward()), q, k, v)
    matches_slope(loss, q, dq, "q")
    matches_slope(loss, k, dk, "k")
    matches_slope(loss, v, dv, "v")
  end)
end

in_reference("the routed MoE layer is the sum of each token's best experts, by the softmax of their scores", function()
  local layer, x, want = routed_moe.random(SIZES), randn { 5, 6 }, T.zeros({ 5, 6 }, "f64")
  for token, scores in ipairs(T.gemm(x, layer.router:t()):table()) do
    local sorted, output = { unpack(scores) }, want:slice { token - 1, token }
    table.sort(sorted, function(a, b) return a > b end)
    for expert, score in ipairs(scores) do
      local function own(weights) return weights:slice { expert - 1, expert }:t() end
      local hidden = T.gemm(x:slice { token - 1, token }, own(layer.gate_up), { epilogue = T.chain():swiglu() })
      local share = score >= sorted[2] and math.exp(score) / (math.exp(sorted[1]) + math.exp(sorted[2])) or 0
      output:copy(output + T.gemm(hidden, own(layer.down)):sum(0) * share)
    end
  end
  test.close(routed_moe.forward(layer, x), want, { rtol = 1e-5, atol = 1e-5 })
end)

local LLAMA = { width = 16, heads = 4, key_heads = 2, hidden = 12, dtype = "f64" }

in_reference("the gradients of the Llama layer", function()
  local layer, at = llama.random(LLAMA), llama.place(5, llama.frequencies(4, 100))
  local x, dy = randn { 2, 5, 16 }, randn { 2, 5, 16 }
  local function loss() return (llama.forward(layer, x, at) * dy):sum() end
  local dx, gradients = llama.backward(layer, select(2, llama.forward(layer, x, at, { saves = true })), dy, at)
  matches_slope(loss, x, dx, "x", 1e-4)
  for _, name in ipairs { "attention_norm", "qkv", "output", "mlp_norm", "gate_up", "down" } do
    matches_slope(loss, layer[name], gradients[name], name, 1e-4)
  end
end)

in_reference("the Llama layer gives the same in pieces, through its cache", function()
  local layer, at, x = llama.random(LLAMA), llama.place(5, llama.frequencies(4, 100)), randn { 2, 5, 16 }
  local whole, cache = llama.forward(layer, x, at), llama.cache(layer, 2, 7)
  for _, rows in ipairs { { 0, 2 }, { 2, 3 }, { 3, 5 } } do
    at.positions, at.lengths = T.arange(5):slice(rows), T.full({ 2 }, rows[2], "i32")
    test.close(llama.forward(layer, x:slice({}, rows):contiguous(), at, { cache = cache }), whole:slice({}, rows))
  end
end)

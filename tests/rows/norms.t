-- The norms and their gradients, on inputs whose results are known.
local T = require "tilua"
local test = require "tilua.test"

local function f32(values) return T.tensor(values, "f32") end

local function near(got, want, atol) test.close(got:to "f32", f32(want), { atol = atol or 2e-6, rtol = 0 }) end

test("a large mean", function()
  near(T.layernorm(f32 { 30000, 30002, 30004, 30006 }), { -1.341639, -0.447213, 0.447213, 1.341639 })
end)

test("rows with a large mean beside rows without, whose bits do not depend on that", function()
  for _, width in ipairs { 24, 700, 5000, T.device() == "gpu" and 70000 or nil } do
    local x, o = T.randn({ 6, width }, "f32"), { batch_invariant = true }
    local moved = x + T.tensor({ { 0 }, { 3000 }, { 0.4 }, { -0.6 }, { 0 }, { 1e12 } }, "f32")
    local dy, weight = T.randn(x.shape, "f32"), T.randn { width }
    test.checks(function() return T.layernorm(moved), T.layernorm_backward(dy, moved, { weight = weight }) end)
    test.equal(T.layernorm(moved, o):slice { 0, 1 }, T.layernorm(x, o):slice { 0, 1 })
    test.equal(T.layernorm_backward(dy, moved, o):slice { 0, 1 }, T.layernorm_backward(dy, x, o):slice { 0, 1 })
  end
end)

test("squares that overflow f16, and lanes that pad a row", function()
  near(T.rmsnorm(T.tensor({ 300, -400, 0, 0 }, "f16")), { 1.2, -1.6, 0, 0 }, 1e-3)
  near(T.layernorm(f32 { 9, 10, 11 }), { -1.224736, 0, 1.224736 })
end)

test("the sum is normalised before it is rounded, and has the residual's dtype", function()
  local x, residual = T.tensor { 1, -1 }, T.tensor { 512, 512 }
  local y, s = T.layernorm(x, { residual = residual, eps = 0 })
  test.equal(y, { 1, -1 })
  test.equal(s, { 512, 512 })
  test.equal(select(2, T.rmsnorm(x, { residual = residual:to "f32" })), { 513, 511 })
end)

test("a NaN spoils its own row only", function()
  for _, norm in ipairs { T.rmsnorm, T.layernorm } do
    test.equal(norm(T.tensor { { 0 / 0, 1 }, { 4, -4 } }, { eps = 0 }), { { 0 / 0, 0 / 0 }, { 1, -1 } })
  end
end)

test("the gradients are the slopes of the forward ops", function()
  local function f64(dims) return T.randn(dims, { dtype = "f64", device = "cpu" }) end
  local dy, given = f64 { 3, 7 }, { x = f64 { 3, 7 }, weight = f64 { 7 }, bias = f64 { 7 } }
  for op, names in pairs { rmsnorm = { "x", "weight" }, layernorm = { "x", "weight", "bias" } } do
    local function options(at) return { weight = at.weight, bias = names[3] and at.bias, eps = 0.1 } end
    local gradients = { T[op .. "_backward"](dy, given.x, options(given)) }
    test.equal(#gradients, #names)
    for i, name in ipairs(names) do
      local direction = f64(given[name].shape)
      local function loss(step)
        local moved = setmetatable({ [name] = given[name] + direction * step }, { __index = given })
        return (T[op](moved.x, options(moved)) * dy):sum()
      end
      test.close((gradients[i]:to "f64" * direction):sum(), (loss(1e-5) - loss(-1e-5)) / 2e-5, { atol = 1e-5 }, name)
    end
  end
end)

test("sizes of 0", function()
  test.equal(T.rmsnorm(T.zeros { 3, 0 }).shape, { 3, 0 })
  local none, weight = T.zeros { 2, 0, 3 }:permute(1, 0, 2), T.ones { 3 }
  local dx, dweight, dbias = T.layernorm_backward(none, none, { weight = weight, bias = weight })
  test.equal({ dx.shape, dweight:table(), dbias:table() }, { { 0, 2, 3 }, { 0, 0, 0 }, { 0, 0, 0 } })
end)

test("each row's part of dweight and dbias is counted once", function()
  local large = T.device() == "gpu" and not test.small
  for _, dims in ipairs(large and { { 70001, 8 }, { 5003, 4096 }, { 301, 40001 } } or { { 700, 8 } }) do
    local ones, weight = T.ones(dims), T.ones { dims[2] }
    local _, dweight = T.rmsnorm_backward(ones, ones, { weight = weight, eps = 0 })
    local _, dbias = T.layernorm_backward(ones, ones, { bias = weight })
    test.close(dweight, T.full({ dims[2] }, dims[1], "f32"), { atol = 0.25, rtol = 0 })
    test.equal({ dbias:min(), dbias:max() }, { dims[1], dims[1] })
  end
end)

test("over many rows, where blocks wait for each other, the gradients have the same bits on every run", function()
  local large = T.device() == "gpu" and not test.small
  local sizes = { { 90001, 768 }, { 20001, 4096 }, { 1201, 40000 }, { 1201, 40001 } }
  for _, dims in ipairs(large and sizes or { { 70, 8 } }) do
    local dy, x, weight = T.randn(dims), T.randn(dims), T.randn { dims[2] }
    local function gradients() return T.layernorm_backward(dy, x, { weight = weight, bias = weight }) end
    test.checks(gradients)
    local first = { gradients() }
    for i, again in ipairs { gradients() } do test.equal((again - first[i]):abs():max(), 0) end
  end
end)

test("with batch_invariant, a row has the same bits alone and among others", function()
  for _, width in ipairs { 77, 4096, T.device() == "gpu" and 50257 or nil } do
    local x, dy, weight = T.randn({ 33, width }, "f32"), T.randn({ 33, width }, "f32"), T.randn { width }
    local targets = T.randint({ 33 }, 0, width)
    for _, op in ipairs {
      function(rows) return T.rmsnorm(x:slice(rows), { weight = weight }) end,
      function(rows) return T.layernorm(x:slice(rows), { residual = dy:slice(rows) }) end,
      function(rows) return T.layernorm_backward(dy:slice(rows), x:slice(rows), { weight = weight }) end,
      function(rows) return T.cross_entropy(x:slice(rows), targets:slice(rows)) end,
    } do
      T.with({ batch_invariant = true }, function() test.equal(op { 0, 33 }:slice { 5, 6 }, (op { 5, 6 })) end)
    end
  end
end)

test("the check allows little more than f32 needs", function()
  local x = T.randn({ 4, 300 }, "f32")
  local call
  require("tilua.ops.dispatch").under(function(seen) call = seen end, T.rmsnorm, x)
  local judge = require "tilua.modes.check.judge"
  local expected, y = judge.expectations(call, "reference")[1], T.rmsnorm(x)
  test.ok(judge.tensors(y, expected, { rounds = true }).ok)
  test.ok(not judge.tensors(y * (1 + 2e-5), expected, { rounds = true }).ok)
end)

test("mistakes", function()
  local x = T.zeros { 2, 4 }
  for message, call in pairs {
    ["rmsnorm: x has the shape (); it needs at least 1 axis"] = function() T.rmsnorm(T.zeros {}) end,
    ["layernorm: x is i32; it must have a float dtype"] = function() T.layernorm(x:to "i32") end,
    ["rmsnorm: weight has the shape (2); it must be (4), that of a row of x"] = function()
      T.rmsnorm(x, { weight = T.ones { 2 } })
    end,
    ["layernorm: residual has the shape (4); it must be (2, 4)"] = function()
      T.layernorm(x, { residual = T.ones { 4 } })
    end,
    ['rmsnorm: unknown option "bias"'] = function() T.rmsnorm(x, { bias = T.ones { 4 } }) end,
    ["rmsnorm: eps must be 0, or positive and within f32's range, got -1"] = function() T.rmsnorm(x, { eps = -1 }) end,
    ["rmsnorm: dtype is f32, but out is bf16"] = function() T.rmsnorm(x, { out = x, dtype = "f32" }) end,
    ["rmsnorm: out overlaps an input; it must be x or the residual itself"] = function()
      T.rmsnorm(x:slice({ 0, 2 }, { 0, 3 }), { out = x:slice({ 0, 2 }, { 1, 4 }) })
    end,
    ["layernorm_backward: dy has the shape (4, 2); it must be (2, 4)"] = function() T.layernorm_backward(x:t(), x) end,
    ["a thread takes 32 elements of a row"] = function()
      local wide, config = T.zeros { 2, 4096 }, { threads_per_row = 32, cluster = 1, split = 1 }
      T.explain(function() return T.rmsnorm_backward(wide, wide, { config = config }) end, { card = "H100" })
    end,
  } do
    test.raises(call, message)
  end
end)

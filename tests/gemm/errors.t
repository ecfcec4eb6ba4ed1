-- Mistakes in products and chains. Each is refused at the caller's line, by name, before anything is written.
local T = require "tilua"
local test = require "tilua.test"

local a, b, chain = T.ones { 4, 8 }, T.ones { 8, 6 }, T.chain()

local function refused(text, fn, ...)
  local arguments, count = { ... }, select("#", ...)
  local message = test.raises(function() fn(unpack(arguments, 1, count)) end, text)
  test.ok(message:find "errors%.t:%d+: ", "at the caller's line: " .. message)
end

test("operands", function()
  refused("b must be a tensor, got nil", T.gemm, a)
  refused("a is (4, 8) and b is (4, 8); a has 8 columns, so b must have 8 rows", T.gemm, a, a)
  refused("at least two axes", T.gemm, T.ones { 8 }, b)
  refused("do not broadcast", T.gemm, T.ones { 2, 4, 8 }, T.ones { 3, 8, 6 })
  refused("a is bf16 and b is f16", T.gemm, a, b:to "f16")
  refused("a is i32", T.gemm, a:to "i32", b:to "i32")
  refused("at most 2^30", T.gemm, T.ones { 2 ^ 31, 0 }, T.ones { 0, 0 })
  local freed = b:clone()
  freed:free()
  refused("b has been freed", T.gemm, a, freed)
  refused("it must be square", T.gemm_symmetric, a, b)
  refused("expected a chain, got nil", T.apply, a)
end)

test("options", function()
  refused('did you mean "epilogue"', T.gemm, a, b, { epilog = chain })
  refused("expected a table of options, got a tensor", T.gemm, a, b, a)
  refused("expected a table of options, got a chain", T.gemm, a, b, chain)
  refused("must be a chain", T.gemm, a, b, { epilogue = "relu" })
  refused('did you mean "hopper"', T.gemm, a, b, { backend = "hoper" })
  refused("precision", T.gemm, a, b, { precision = "fastest" })
  refused("dtype", T.gemm, a, b, { dtype = "i32" })
  refused("config must be a table", T.gemm, a, b, { config = "best" })
  refused('did you mean "tile_m"', T.gemm, a, b, { config = { tilem = 128 } })
  refused("cluster_m must be a whole number from 1 to 8", T.gemm, a, b, { config = { cluster_m = 16 } })
  refused("cluster_m is 3; it must be a power of two", T.gemm, a, b, { config = { cluster_m = 3 } })
  refused("accumulate needs `out`", T.gemm, a, b, { accumulate = true })
  refused("not both", T.gemm, a, b, { m_offsets = { 0, 4 }, k_offsets = { 0, 8 } })
  refused("the tensors are on the CPU", T.gemm, a:to "cpu", b:to "cpu", { backend = "hopper" })
end)

test("destinations", function()
  local square, out = T.ones { 8, 8 }, T.ones { 4, 6 }
  refused("out has the shape (8, 6); it must be (4, 6)", T.gemm, a, b, { out = b })
  refused("dtype is f32, but out is bf16", T.gemm, a, b, { out = out, dtype = "f32" })
  refused("out overlaps a", T.gemm, a, square, { out = a })
  refused("out overlaps b", T.gemm, a, square, { out = square:slice { 2, 6 } })
  refused("overlaps another destination", T.gemm, a, b, { out = out, epilogue = chain:keep(out) })
  refused("without being it", T.gemm, a, b, { out = out, epilogue = chain:add(out:slice { 0, 1 }) })
  refused("has kept a value in", T.gemm, a, b, { epilogue = chain:keep(out):add(out) })
  refused("out overlaps the bias", T.gemm, a, T.ones { 4, 8, 6 },
    { out = out, epilogue = chain:bias(out), m_offsets = { 0, 4, 4, 4, 4 } })
  local backward = chain:dact("relu", T.ones { 4, 8 })
  refused("out overlaps a", T.gemm, a, square, { out = a, accumulate = true, epilogue = backward })
  refused("gemm: out has the shape", T.gemm, a, square, { out = out, accumulate = true, epilogue = backward })
  test.equal(out, T.ones { 4, 6 })
end)

test("building a chain", function()
  refused('"gelu_tanh", the approximation, or "gelu_erf"', function() chain:gelu() end)
  refused('"gelu_tanh", the approximation, or "gelu_erf"', chain.act, chain, "gelu")
  refused('did you mean "silu"', function() chain:siluu() end)
  refused("with a colon", chain.relu)
  refused("v must be a number or a tensor, got nil", chain.mul, chain)
  refused("one argument too many", chain.mul, chain, 2, 3)
  refused("must have a float dtype", chain.add, chain, a:to "i32")
  refused("w must be a number or have one element", chain.add, chain, a, a)
  refused("lo <= hi", chain.clamp, chain, 1, 0)
  refused("no step can follow dact", chain.relu, chain:dact("relu", a))
  local long = chain
  for _ = 1, 24 do long = long:add(1) end
  refused("at most 24 steps", long.relu, long)
  test.equal(T.gemm(a, b, { epilogue = long }):get(0, 0), 32)
  test.equal(tostring(chain), "chain: no steps", "extending a chain leaves it as it was")
  test.equal(tostring(chain:mul(2):act "none":bias(T.ones { 6 }):act "silu"), "chain: mul(2) -> bias(bf16 (6)) -> silu")
end)

test("a chain that does not fit the product", function()
  local function with(steps) return a, b, { epilogue = steps } end
  refused("the bias has the shape (4); it must be (6)", T.gemm, with(chain:bias(T.ones { 4 })))
  refused("(6), which does not broadcast to (4, 3)", T.gemm, with(chain:glu():mul(T.ones { 6 })))
  refused("(2, 4, 6), which does not broadcast", T.gemm, with(chain:add(T.ones { 2, 4, 6 })))
  refused("the width must be even; it is 3", T.gemm, with(chain:glu():glu()))
  refused("pre has the shape (4, 6); it must be (4, 12)", T.gemm, with(chain:dact("swiglu", T.ones { 4, 6 })))
  refused("changes the width", T.gemm_symmetric, a, { epilogue = chain:glu() })
end)

test("positions", function()
  local grouped = T.ones { 2, 8, 6 }
  for _, form in ipairs { function(list) return list end, function(list) return T.tensor(list, "i64") end } do
    refused("position 0 of m_offsets is 1", T.gemm, a, grouped, { m_offsets = form { 1, 2, 4 } })
    refused("position 2 of k_offsets is 3; offsets never fall", T.gemm, a, b, { k_offsets = form { 0, 5, 3, 8 } })
    refused("position 2 of m_offsets is 3; the last offset must be 4", T.gemm, a, grouped,
      { m_offsets = form { 0, 2, 3 } })
    refused("2 groups need 3 m_offsets, got 2", T.gemm, a, grouped, { m_offsets = form { 0, 4 } })
    refused("position 1 of gather is -1", T.gemm, a, b, { gather = form { 0, -1 } })
    refused("position 0 of gather is 4", T.gemm, a, b, { gather = form { 4 } })
    refused("position 1 of batch_order is 1", T.gemm, a, grouped, { batch_order = form { 1, 1 } })
    refused("position 1 of batch_order is missing", T.gemm, a, grouped, { batch_order = form { 1 } })
  end
  refused("position 1 of gather is 0.5", T.gemm, a, b, { gather = { 0, 0.5 } })
  refused("must be i32 or i64", T.gemm, a, b, { gather = T.zeros { 2 } })
  refused("must be a list or a tensor", T.gemm, a, b, { gather = 3 })
  refused("gather picks from at most 2^30", T.gemm, T.ones { 2 ^ 32, 0 }, T.ones { 0, 6 }, { gather = { 2 ^ 31 } })
end)

test("positions are validated again once they change", function()
  local list, tensor = { 0, 1 }, T.tensor({ 0, 1 }, "i32")
  for _, gather in ipairs { list, tensor } do T.gemm(a, b, { gather = gather }) end
  list[2] = 9
  tensor:set(9, 1)
  for _, gather in ipairs { list, tensor } do refused("1 of gather is 9", T.gemm, a, b, { gather = gather }) end
end)

test("a backend that cannot run a call says why", function()
  test.needs_gpu()
  refused("cannot gather", T.gemm, a, b, { gather = { 0 }, backend = "cublas" })
  refused("hopper backend cannot run", T.gemm, a:to "f32", b:to "f32", { gather = { 0 }, backend = "hopper" })
  refused('only backend = "reference"', T.gemm, a:to "f64", b:to "f64")
  refused("is on the CPU", T.gemm, a, b, { epilogue = chain:bias(T.ones({ 6 }, { device = "cpu" })) })
  refused("backend has no clusters", T.gemm, a, b, { backend = "portable", config = { cluster_m = 2 } })
end)

-- f32 operands, which the Hopper kernels take as three planes of bf16, and TF32.
local T = require "tilua"
local test = require "tilua.test"
local config_text = require "tilua.base.config_text"
local products = require "tests.support.products"

local each = products.on_every_backend
local INF, NAN = math.huge, 0 / 0

local function random(dims, seed) return T.randn(dims, { dtype = "f32", seed = seed }) end

---Calls body(a, b, label) with each operand stored by rows and by columns.
local function in_every_order(a, b, body)
  for i, left in ipairs { a, a:t():contiguous():t() } do
    for j, right in ipairs { b, b:t():contiguous():t() } do
      body(left, right, ("%s x %s, orders %d and %d"):format(a.shape, b.shape, i, j))
    end
  end
end

-- An ordinary f32 sum of 200 terms errs by a quarter of this, and one that lacks a product of planes by twice as much.
local function as_accurate_as_f32(got, a, b, label)
  local exact = T.gemm(a, b, { backend = "reference", dtype = "f64" })
  local relative = (got:to "f64" - exact):norm() / exact:norm()
  test.ok(relative < 1e-6, ("%s: the relative error is %g"):format(label, relative))
end

each("inf times 1 is inf", function(gemm)
  test.equal(gemm(T.full({ 1, 1 }, INF, "f32"), T.ones({ 1, 1 }, "f32")), { { INF } })
end)

each("infinities, NaN and the ends of the range multiply as in f32", function(gemm)
  local plain = { INF, -INF, NAN, 0, 1, -0.5 }
  local fine = { INF, -INF, NAN, 0, 1 + 2 ^ -20, 1 - 2 ^ -20, -1 - 2 ^ -9 + 2 ^ -23, 2 ^ -100 + 2 ^ -118,
    2 ^ 128 - 2 ^ 104 }
  local want = {}
  for i, x in ipairs(plain) do
    want[i] = {}
    for j, y in ipairs(fine) do want[i][j] = x * y end
  end
  local column, row, o = T.tensor({ plain }, "f32"):t(), T.tensor({ fine }, "f32"), { rtol = 2 ^ -22, atol = 0 }
  test.close(gemm(column, row), T.tensor(want, "f32"), o)
  test.close(gemm(row:t(), column:t()), T.tensor(want, "f32"):t(), o, "turned")
end)

each("an infinity or a NaN stays in its row or column", function(gemm)
  local a, b = T.ones({ 4, 100 }, "f32"):set(INF, 1, 70), T.ones({ 100, 4 }, "f32"):set(NAN, 99, 2)
  local usual = { 100, 100, NAN, 100 }
  in_every_order(a, b, function(x, y, label)
    test.equal(gemm(x, y), { usual, { INF, INF, NAN, INF }, usual, usual }, label)
  end)
end)

each("f32 keeps its accuracy in every order, at odd sizes and in batches", function(gemm)
  for i, dims in ipairs {
    { { 9, 1 }, { 1, 7 } }, { { 67, 77 }, { 77, 131 } }, { { 136, 200 }, { 200, 72 } },
    { { 2, 3, 20, 64 }, { 3, 64, 12 } }, { { 2, 1, 5, 129 }, { 2, 3, 129, 33 } },
  } do
    in_every_order(random(dims[1], i), random(dims[2], 10 + i), function(a, b, label)
      as_accurate_as_f32(gemm(a, b), a, b, label)
    end)
  end
end)

each("and at any scale", function(gemm)
  local a, b = random({ 24, 72 }, 1), random({ 72, 40 }, 2)
  for _, scale in ipairs { 2 ^ -90, 2 ^ 90 } do
    as_accurate_as_f32(gemm(a * scale, b / scale), a, b, tostring(scale))
  end
end)

each("TF32 rounds both operands to the nearest, in every order", function(gemm, backend)
  if backend == "reference" then test.skip "the reference does not round" end
  local ones, o = T.ones({ 8, 8 }, "f32"), { precision = "tf32" }
  for value, rounded in pairs { [1 + 3 * 2 ^ -12] = 1 + 2 ^ -10, [1 + 2 ^ -12] = 1, [-2 + 2 ^ -12] = -2 } do
    in_every_order(T.full({ 8, 8 }, value, "f32"), ones, function(a, b, label)
      products.all_equal(gemm(a, b, o), 8 * rounded, label)
      products.all_equal(gemm(b, a, o), 8 * rounded, label .. ", exchanged")
    end)
  end
end)

local TILES = { -- tile_m, pingpong, tile_n and the precision
  { 64, true, 72 }, { 64, true, 128 }, { 128, false, 104 }, { 64, true, 8, "tf32" }, { 128, false, 128, "tf32" },
  { 128, false, 136, "tf32" }, { 128, false, 256, "tf32" }, { 128, true, 40, "tf32" }, { 256, false, 120, "tf32" },
  { 256, false, 192, "tf32" }, { 192, true, 96, "tf32" },
}
local SPLITS = { { 1, "pass" }, { 3, "cluster" }, { 3, "grid" }, { 3, "pass" } }

---Declares a test that calls body(options, label) for each tile, whole and under each merge.
local function on_every_tile(name, body)
  test(name, function()
    products.needs_hopper()
    for i, tile in ipairs(TILES) do
      for j, split in ipairs(test.small and { SPLITS[i % #SPLITS + 1] } or SPLITS) do
        local config = { tile_m = tile[1], pingpong = tile[2], tile_n = tile[3], cluster_m = 1 + i % 2, cluster_n = 1,
          split_k = split[1], merge = split[2], swap_ab = (i + j) % 3 == 0 }
        body({ config = config, precision = tile[4] }, ("%s, %s"):format(tile[4] or "f32", config_text(config)))
      end
    end
  end)
end

local a, b = random({ 200, 328 }, 1), random({ 328, 264 }, 2)

on_every_tile("f32 and TF32 are right on each of their tiles, split or whole", function(o, label)
  o.epilogue = T.chain():bias(random({ 264 }, 3)):relu()
  test.checks(function() return T.gemm(a, b, o) end, nil, label)
end)

on_every_tile("and in every order", function(o, label)
  in_every_order(a, b, function(x, y, order)
    if test.small and not order:find "2 and 1$" then return end
    test.checks(function() return T.gemm(x, y, o) end, nil, label .. ", " .. order)
  end)
end)

on_every_tile("and give the same bits at every launch", function(o, label)
  local first, later = T.gemm(a, b, o), {}
  for i = 1, test.small and 1 or 100 do later[i] = T.gemm(a, b, o) end
  local apart = T.zeros(first.shape, "f32")
  for _, result in ipairs(later) do apart = apart + (result - first):abs() end
  test.equal(apart:max(), 0, label)
end)

test("an H100 takes f32 on the hopper backend, but for what only the portable one has", function()
  local x = T.empty({ 64, 64 }, { dtype = "f32", device = "cpu" })
  local function backend(o) return T.explain(function() return T.gemm(x, x, o) end, { card = "H100" })[1].backend end
  test.equal({ backend {}, backend { precision = "tf32" } }, { "hopper", "hopper" })
  for _, o in ipairs { { gather = { 0 } }, { k_offsets = { 0, 64 } }, { layout = T.layout.dense { seq = 64 } } } do
    test.equal(backend(o), "portable")
    o.backend = "hopper"
    test.raises(function() backend(o) end, "the portable backend does")
  end
end)

-- Layouts: the attention patterns against DeepSpeed's, the other constructors, set operations and drawing.
local T = require "tilua"
local json = require "dkjson"
local test = require "tilua.test"

local from_strings = T.layout.from_strings

local function kept(L, h, r, c) return L:strings(h)[r + 1]:sub(c + 1, c + 1) == "1" end

local function ones(text) return select(2, text:gsub("1", "")) end

local file = assert(io.open "tests/sparse/layouts.json")
local recorded = json.decode(file:read "*a")
file:close()

for i, case in ipairs(recorded) do
  test(("%s equals DeepSpeed's, case %d"):format(case.pattern, i), function()
    local L = T.layout[case.pattern](case.args)
    test.equal(L.heads, case.args.heads)
    for h = 0, L.heads - 1 do test.equal(L:strings(h), case.rows[h + 1] or case.rows[1]) end
  end)
end

test("defaults: block 16, one head, and only sliding_window is causal", function()
  local L = T.layout.sliding_window { seq = 48 }
  test.equal({ L.block, L.heads, L.nnz, L.density }, { 16, 1, 5, 5 / 9 })
  test.equal(L:strings(), { "100", "110", "011" })
  test.equal(T.layout.dense { seq = 32 }:strings(), { "11", "11" })
  test.equal(T.layout.dense { seq = 32, causal = true }:strings(), { "10", "11" })
end)

test("random columns are distinct, seeded, and differ by head only with per_head", function()
  local function make(seed, per_head)
    return T.layout.variable { seq = 512, heads = 2, local_blocks = { 1 }, global_indices = {}, random_blocks = 5,
      seed = seed, per_head = per_head }
  end
  for _, row in ipairs(make(1):strings()) do test.ok(ones(row) == 5 or ones(row) == 6, row) end
  test.ok(make(1) == make(1) and make(1) ~= make(2))
  test.equal(make(1):strings(0), make(1):strings(1))
  test.ok(table.concat(make(1, true):strings(0)) ~= table.concat(make(1, true):strings(1)))
  local bigbird = T.layout.bigbird { seq = 512, random_blocks = 4, causal = true, seed = 3 }
  test.ok(bigbird == bigbird:causal())
end)

test("a random layout has its density in every head, spread evenly", function()
  local L = T.layout.random { rows = 1600, cols = 3200, heads = 2, density = 0.25, seed = 7 }
  test.equal({ L.block_rows, L.block_cols, L.nnz }, { 100, 200, 10000 })
  test.equal(ones(table.concat(L:strings(1))), 5000)
  test.close(ones(table.concat(L:strings(0), "", 1, 50)), 2500, { atol = 150 })
  test.equal(T.layout.random { rows = 32, cols = 48, density = 1 }:strings(), { "111", "111" })
  test.equal(T.layout.random { rows = 32, cols = 48, density = 0 }.nnz, 0)
end)

test("from_function counts heads and blocks from 0", function()
  local L = T.layout.from_function { rows = 64, cols = 96, block = 32, heads = 2,
    keep = function(h, r, c) return c == r + h end }
  test.ok(L == from_strings({ { "100", "010" }, { "010", "001" } }, { block = 32 }))
end)

test("set operations, transposes and causal agree with their definitions", function()
  for seed = 1, 10 do
    local L = T.layout.random { rows = 80, cols = 112, heads = 2, density = seed / 11, seed = seed }
    local M = T.layout.random { rows = 80, cols = 112, heads = 1 + seed % 2, density = 0.4, seed = 100 + seed }
    local function by(rule)
      return T.layout.from_function { rows = 80, cols = 112, heads = 2,
        keep = function(h, r, c) return rule(kept(L, h, r, c), kept(M, h % M.heads, r, c), r, c) end }
    end
    test.ok(L + M == by(function(l, m) return l or m end))
    test.ok(M * L == by(function(l, m) return l and m end))
    test.ok(L - M == by(function(l, m) return l and not m end))
    test.ok(L:causal() == by(function(l, _, r, c) return l and c <= r end))
    test.ok(L:t() == T.layout.from_function { rows = 112, cols = 80, heads = 2,
      keep = function(h, r, c) return kept(L, h, c, r) end })
    test.ok(rawequal(L:t():t(), L))
  end
end)

test("equality looks at the block size, the shape and every block", function()
  local L = from_strings { "10", "01" }
  test.ok(L ~= from_strings({ "10", "01" }, { block = 32 }))
  test.ok(L ~= from_strings { "100", "010" } and L ~= from_strings { "01", "10" } and L ~= from_strings { "11", "00" })
end)

test("empty rows, heads and layouts are legal", function()
  local L = from_strings { { "00", "00" }, { "00", "10" } }
  test.equal({ L.nnz, L:strings(0), L:t():strings(1) }, { 1, { "00", "00" }, { "01", "00" } })
  test.equal({ from_strings {}.density, T.layout.longformer { seq = 0 }.nnz }, { 0, 0 })
end)

test("a window over 16M tokens costs only the blocks it keeps", function()
  test.equal(T.layout.sliding_window { seq = 2 ^ 24, block = 128 }.nnz, 2 * 2 ^ 17 - 1)
end)

test("printing draws each distinct head, and shrinks a large layout", function()
  test.equal(tostring(from_strings { { "10", "11" }, { "10", "11" }, { "01", "00" } }), table.concat({
    "layout: 3 heads of 2 x 2 blocks of 16, 7 kept (58.3%)", "heads 0 to 1", "██·", "████", "head 2", "· ██", "· ·",
  }, "\n"))
  local picture = tostring(T.layout.dense { seq = 16 * 400, causal = true })
  test.equal(select(2, picture:gsub("\n", "")), 40)
  test.ok(picture:find "a cell is 10 x 10 blocks\n▒▒· ")
end)

for _, case in ipairs {
  { "dense", { seq = 40 }, "seq is 40, which is not a multiple of block 16" },
  { "dense", { seq = 48, block = 24 }, "block is 24; it can be 16, 32, 64 or 128" },
  { "dense", {}, "seq is missing" },
  { "dense", { seq = 32, heads = 0 }, "heads must be a whole number of at least 1, got 0" },
  { "dense", { seq = 32, casual = true }, 'did you mean "causal"' },
  { "dense", { seq = 2 ^ 40 }, "too large" },
  { "dense", { seq = 2 ^ 14, heads = 1024 }, "more than 134217728 blocks" },
  { "fixed", { seq = 256, global_blocks = 3 }, "not a multiple of global_blocks" },
  { "fixed", { seq = 256, global_patterns = 5, per_head = true }, "allows only 4" },
  { "fixed", { seq = 256, global_patterns = 2 }, "needs per_head" },
  { "fixed", { seq = 256, global_rows = true, causal = true }, "global_rows cannot go with causal" },
  { "variable", { seq = 256, global_indices = { 1, 2 }, global_end_indices = { 3 } }, "has 2 entries" },
  { "variable", { seq = 256, local_blocks = 4 }, "local_blocks must be a list" },
  { "variable", { seq = 256, local_blocks = { 2, 0 } }, "local_blocks[2] must be" },
  { "longformer", { seq = 256, global_indices = { 3 }, global_end_indices = { 3 } }, "not below its end" },
  { "longformer", { seq = 256, global_indices = { -1 } }, "global_indices[1] must be" },
  { "bigbird", { seq = 64, random_blocks = 5 }, "random_blocks is 5, but seq holds only 4 blocks" },
  { "sliding_window", { seq = 64, window_blocks = 5 }, "window_blocks is 5" },
  { "random", { rows = 32, cols = 32, density = 10 }, "density must be a number from 0 to 1" },
  { "from_function", { rows = 32, cols = 32 }, "keep must be a function" },
  { "from_strings", { "10", "1" }, "row 1 of head 0 has 1 blocks" },
  { "from_strings", { "1x" }, "a string of 0 and 1" },
  { "from_strings", { { "1" }, { "1", "0" } }, "head 1 must be a list of 1 strings" },
} do
  test(("%s refuses: %s"):format(case[1], case[3]), function()
    test.raises(function() T.layout[case[1]](case[2]) end, case[3])
  end)
end

test("misuse of a layout is refused", function()
  local L = from_strings { "10" }
  test.raises(function() return L + from_strings { "100" } end, "1 x 2 blocks of 16 and 1 head of 1 x 3")
  test.raises(function() return L * 2 end, "the right operand must be a layout, got 2")
  test.raises(function() L.block = 32 end, "a layout never changes")
  test.raises(function() L:strings(1) end, "from 0 to 0")
end)

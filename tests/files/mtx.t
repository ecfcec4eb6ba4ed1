-- Matrix Market, as a tensor, a layout and a sparse tensor.
local T = require "tilua"
local test = require "tilua.test"
local samples = require "tests.support.samples"

local function file(...) return samples.file("x.mtx", samples.mtx(...)) end

local function load(...) return T.load(file(...)) end

local function refuses(message, ...)
  local path = file(...)
  test.raises(function() T.load(path) end, message)
  test.raises(function() T.layout.from_mtx(path) end, message)
end

test("coordinates count from 1, and repeated ones add up", function()
  local t = load("coordinate real general", "2 3 3", "1 3 0.5", "2 1 -1e2", "1 3 2")
  test.equal({ t:table(), t.dtype }, { { { 0, 0, 2.5 }, { -100, 0, 0 } }, "f64" })
  test.equal(load("coordinate pattern general", "1 2 1", "1 2"), { { 0, 1 } })
  test.equal(load("coordinate real general", "0 3 0").shape, { 0, 3 })
end)

test("integers are i64 unless a dtype is asked for", function()
  local path = file("array integer general", "1 1", "-7")
  test.equal({ T.load(path).dtype, T.load(path, "f16").dtype, T.load(path):get(0, 0) }, { "i64", "f16", -7 })
  test.equal(T.contents(path), { shape = { 1, 1 }, dtype = "i64" })
end)

test("symmetries mirror either triangle", function()
  test.equal(load("coordinate real symmetric", "2 2 2", "1 1 4", "2 1 3"), { { 4, 3 }, { 3, 0 } })
  test.equal(load("coordinate real hermitian", "2 2 1", "1 2 3"), { { 0, 3 }, { 3, 0 } })
  test.equal(load("coordinate real skew-symmetric", "2 2 1", "2 1 3"), { { 0, -3 }, { 3, 0 } })
end)

test("arrays run down the columns", function()
  test.equal(load("array real general", "2 3", 1, 2, 3, 4, 5, 6), { { 1, 3, 5 }, { 2, 4, 6 } })
  test.equal(load("array real symmetric", "3 3", 1, 2, 3, 4, 5, 6), { { 1, 2, 3 }, { 2, 4, 5 }, { 3, 5, 6 } })
  test.equal(load("array real skew-symmetric", "3 3", 1, 2, 3), { { 0, -1, -2 }, { 1, 0, -3 }, { 2, 3, 0 } })
end)

test("files as people save them read like clean ones", function()
  local clean = samples.mtx("coordinate real general", "% a note", "2 2 2", "1 2 1.5e+02", "2 1 -.25")
  local saved = {
    crlf = clean:gsub("\n", "\r\n"), cr = clean:gsub("\n", "\r"), bom = "\239\187\191" .. clean,
    capitals = clean:upper(), lower = clean:lower(), tabs = clean:gsub(" ", "\t"), unended = clean:sub(1, -2),
    blanks = "\n" .. clean:gsub("\n", " \n\n  "), fortran = clean:gsub("e%+", "D+"), dos = clean .. "\26",
    pasted = clean:gsub(" ", "\194\160"),
    comments = clean:gsub("02\n", "02 %% why\n%% more\n"), floats = clean:gsub("\n1 2", "\n1.0e+00 2.0"),
  }
  for name, text in pairs(saved) do
    test.equal(T.load(samples.file("x.MTX", text)), { { 0, 150 }, { -0.25, 0 } }, name)
  end
  test.raises(function() T.load(samples.file("x.mtx", "\255\254" .. clean:gsub(".", "%0\0"))) end, "UTF-16")
end)

test("a line keeps its number wherever a read divides a CRLF", function()
  for padding = 65480, 65500 do
    local text = samples.mtx("array real general", ("%"):rep(padding), "1 1", "x"):gsub("\n", "\r\n")
    test.raises(function() T.load(samples.file("x.mtx", text)) end, 'line 4: "x" is not a number')
  end
end)

test("damage is refused with its line", function()
  local general = "coordinate real general"
  refuses("line 3: the row is 0", general, "2 2 1", "0 1 5")
  refuses("line 4: the column is 3", general, "2 2 2", "1 1 5", "1 3 5")
  refuses('line 3: "1,5" is not a number', general, "2 2 1", "1 1 1,5")
  refuses("line 3: expected a row, a column and one value", general, "2 2 1", "1 1")
  refuses("it has 1 of its 2 entries", general, "2 2 2", "1 1 5")
  refuses("line 4: there are more entries than the 1 declared", general, "2 2 1", "1 1 5", "2 2 5")
  refuses("1000000000000 entries do not fit", general, "9 9 1000000000000", "1 1 5")
  refuses("10000000000 entries do not fit", "array real general", "100000 100000", "1")
  refuses("the file ends before", general)
  refuses("line 3: expected one value", "array real general", "2 1", "1 2")
  refuses("the integer is 1.5", "array integer general", "1 1", "1.5")
  refuses("must be square", "coordinate real symmetric", "2 3 0")
  refuses("both sides of the diagonal", "coordinate real symmetric", "2 2 2", "2 1 3", "1 2 3")
  refuses("diagonal must be zero", "coordinate real skew-symmetric", "2 2 1", "1 1 3")
  refuses("line 1: expected %%MatrixMarket", "coordinate real diagonal", "1 1 0")
end)

test("a layout keeps the blocks with a value other than zero, rounding the sizes up", function()
  local path = file("coordinate real symmetric", "33 33 3", "33 1 2", "17 17 0", "1 1 nan")
  test.equal(T.layout.from_mtx(path):strings(), { "101", "000", "100" })
  test.equal(T.layout.from_mtx(path, { block = 32 }):strings(), { "11", "10" })
  path = file("coordinate complex general", "16 32 2", "1 1 0 0", "1 17 0 -1")
  test.equal(T.layout.from_mtx(path):strings(), { "01" })
  test.raises(function() T.load(path) end, "complex")
end)

test("a sparse load equals the dense one on the layout's blocks", function()
  math.randomseed(1)
  local lines = {}
  for i = 1, 30 do lines[i] = ("%d %d %d"):format(math.random(64), math.random(128), i) end
  local path = file("coordinate real general", "64 128 30", unpack(lines))
  for _, L in ipairs { T.layout.from_mtx(path), T.layout.random { rows = 64, cols = 128, density = 0.4, seed = 1 } } do
    test.equal(T.load(path, { layout = L, dtype = "bf16" }).values, T.to_sparse(T.load(path, "bf16"), L).values)
  end
  test.raises(function() T.load(path, { layout = T.layout.dense { seq = 64 } }) end, "64 x 128, and the layout has")
end)

test("a matrix of 10^14 elements is never dense", function()
  local path = file("coordinate real general", "10000000 10000000 2", "1 1 2", "10000000 9999999 3")
  test.raises(function() T.load(path) end, "T.layout.from_mtx")
  local s = T.load(path, { layout = T.layout.from_mtx(path, { block = 128 }) })
  test.equal({ s.layout.nnz, s.values:sum(), s.values:get(0, 1, 127, 126) }, { 2, 5, 3 })
end)

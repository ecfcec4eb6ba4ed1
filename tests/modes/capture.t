-- T.capture.
local T = require "tilua"
local test = require "tilua.test"

local function i32(values) return T.tensor(values, "i32") end

test("the function runs once, and a replay rewrites the same results from changed inputs", function()
  local x, total, runs = T.tensor { 1, 2 }, T.zeros { 2 }, 0
  local replay = T.capture(function()
    runs = runs + 1
    total:copy(total + x)
    return x * 2, nil, "kept"
  end)
  test.equal(total, { 1, 2 })
  local first = replay()
  x:copy(T.tensor { 10, 20 })
  local second, none, word = replay()
  test.ok(rawequal(first, second))
  test.equal({ first:table(), none, word, total:table(), runs }, { { 20, 40 }, nil, "kept", { 12, 24 }, 1 })
end)

test("positions in tensors follow their changes, though the host has seen them, and lists are frozen", function()
  local rows, place, list = T.tensor { { 1 }, { 2 }, { 3 } }, i32 { 0 }, { 0 }
  local added, copied = T.zeros { 3, 1 }, T.zeros { 3, 1 }
  T.index_add(added:clone(), place, T.take(rows, place))
  local replay = T.capture(function()
    T.index_add(added, place, T.take(rows, place))
    T.index_copy(copied, place, T.take(rows, list))
  end)
  place:set(2, 0)
  list[1] = 1
  replay()
  test.equal({ added:table(), copied:table() }, { { { 1 }, { 0 }, { 3 } }, { { 1 }, { 0 }, { 1 } } })
  place:set(3, 0)
  test.raises(function() return replay(), T.synchronize() end, "held a bad position")
end)

test("the host sees what a replay has written", function()
  local place, rows = i32 { 0 }, T.ones { 3, 1 }
  local advance = T.capture(function() place:copy(place + 1) end)
  T.take(rows, place)
  advance()
  advance()
  test.raises(function() T.take(rows, place) end, "position 0 of positions is 3")
end)

test("temporaries, workspaces and freed inputs last as long as the replay, and no longer", function()
  local function live()
    collectgarbage()
    collectgarbage()
    return T.memory().live
  end
  local before = live()
  local x = T.randn { 3, 3000 }
  local want = T.topk(x + 1, 5):table()
  local replay = T.capture(function()
    local shifted = x + 1
    local values = T.topk(shifted, 5)
    shifted:free()
    return values
  end)
  x:free()
  for _ = 1, 4 do T.zeros { 3, 3000 } end
  collectgarbage()
  test.equal(replay(), want)
  replay = nil -- luacheck: no unused
  test.equal(live(), before)
end)

test("modes and other captures see a replay's ops", function()
  local x, total = T.randn { 4, 32 }, T.zeros { 1 }
  local replay = T.capture(function() return T.rmsnorm(x), total:copy(total + 1) end)
  test.equal(T.check(replay).elements, 4 * 32 + 2)
  test.ok(T.bench(replay, { samples = 1 }).us > 0)
  test.equal(total, { 1 })
  T.capture(function() return replay(), replay() end)()
  test.equal(total, { 5 })
  test.checks(function() return T.capture(function() return T.rmsnorm(x) end)() end)
end)

test("a function with no ops is legal", function() test.equal(T.capture(function() return 7 end)(), 7) end)

test("a replay on the CPU can be planned for a card", function()
  local x = T.ones({ 64, 64 }, { device = "cpu" })
  test.equal(T.explain(T.capture(function() return T.gemm(x, x) end), { card = "H100" })[1].backend, "hopper")
end)

test("what a replay would not reset cannot be written", function()
  local x = T.tensor { 1 }
  test.raises(function() T.capture(function() return T.tensor { 0 }:copy(x) end) end, "write to its clone")
  local step = T.capture(function()
    local sum = T.tensor { 2 }:clone()
    return sum:copy(sum + x:copy(x * 1))
  end)
  test.equal({ step():get(0), step():get(0) }, { 3, 3 })
end)

test("ops that have no options refuse them", function()
  local x = T.ones { 1, 1 }
  for name, given in pairs { capture = { print }, cat = { { x }, 0 }, index_add = { x, { 0 }, x } } do
    table.insert(given, { alpha = 2 })
    test.raises(function() T[name](unpack(given)) end, name .. ': unknown option "alpha"')
  end
end)

test("mistakes", function()
  local x = T.ones { 2, 2, 2 }
  test.raises(function() T.capture(x) end, "capture: expected a function")
  test.raises(function() T.capture(function() return x:sum() end) end, "capture: the function reads a tensor")
  test.raises(function() T.capture(function() x:set(2, 0, 0, 0) end) end, "capture: the function writes a tensor")
  test.raises(function() T.capture(function() return x + 1 end)(x) end, "takes no arguments")
  test.equal(T.capture(function() return x + T.tensor { 1 } end)():sum(), 16)
end)

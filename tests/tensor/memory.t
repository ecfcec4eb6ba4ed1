-- When a tensor's memory is released, and when it must not be.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"

local function live() return T.memory().live end

test("dead tensors do not fill memory", function()
  local before = live()
  for _ = 1, (test.small or cli.sanitized) and 20 or 2000 do T.empty { 2 ^ 27 } end
  test.equal(live(), before)
end)

test("each collection releases what was dropped, and nothing else, whatever was freed in between", function()
  local C, code = require("tilua.base.native").C, require("tilua.tensor.device").code[T.device()]
  local before, kept = live(), {}
  math.randomseed(1)
  for round = 1, 20 do
    for _ = 1, test.small and 10 or 150 do
      local i = math.random(2000)
      if kept[i] and round % 2 == 0 then kept[i]:free() end
      kept[i] = math.random(4) > 1 and T.full({ 4 }, i, "f32") or nil
    end
    collectgarbage()
    local count = 0
    for _ in pairs(kept) do count = count + 1 end
    test.equal(tonumber(C.tl_live_bytes(code)) - before, 16 * count)
  end
  for i, t in pairs(kept) do test.equal(t:get(3), i) end
end)

test("a shortage is an error with the sizes, and the process carries on", function()
  local kept = T.ones { 2 ^ 20 }
  contains(test.raises(function() T.empty({ 2 ^ 44 }, "f32") end, "needs 64 TiB"), "live tensors hold 2 MiB of its")
  test.equal((kept + kept):sum(), 2 ^ 21)
end)

test("a GPU that is really full says so, and recovers", function()
  test.needs_gpu()
  if test.small then test.skip "too large" end
  test.raises(function() T.empty { math.floor(T.memory().capacity / 2) - 2 ^ 20 } end, "out of memory on the GPU")
  test.equal(T.ones({ 8 }):sum(), 8)
end)

test("a small buffer is used again by one tensor of its size, and is not counted while it waits", function()
  test.needs_gpu()
  local address, before = require("tilua.tensor").address, T.memory().used
  local first = T.empty { 1000 }
  local place = address(first)
  first:free()
  local others = { T.empty { 1000 + 61 }, T.empty { 1000 }, T.empty { 1000 } }
  for i, t in ipairs(others) do test.equal(address(t) == place, i == 2) end
  for _, t in ipairs(others) do t:free() end
  test.equal(T.memory().used, before)
end)

test("workspaces that grow, shrink and are too large to keep all serve, and none is left over", function()
  test.needs_gpu()
  local before = T.memory().used
  for _, rows in ipairs(test.small and { 128, 256, 128 } or { 128, 1024, 128, 4096, 256 }) do
    local a = T.ones { rows, 256 }
    local b = a:t()
    local c = T.gemm(a, b, { dtype = "f32", config = { split_k = 2, merge = "pass" } })
    test.equal({ c:min(), c:max() }, { 256, 256 })
    for _, t in ipairs { a, b, c } do t:free() end
  end
  test.equal(T.memory().used, before)
end)

test("a view outlives its owner", function()
  for i = 1, test.small and 20 or 300 do
    local view = T.full({ 64, 64 }, i, "f32"):slice { 60 }
    if i % 4 == 0 then collectgarbage() end
    T.zeros({ 64, 64 }, "f32")
    test.equal(view:sum(), 256 * i)
  end
end)

test("free releases the memory with the last view", function()
  local before, t = live(), T.ones { 4, 256 }
  local row = t:slice { 3 }
  t:free()
  test.equal({ live() - before, row:sum() }, { 2048, 256 })
  row:free()
  test.equal(live(), before)
end)

test("free twice is harmless, and any use after it is refused", function()
  local t, other = T.ones { 2, 2 }, T.ones { 2, 2 }
  t:free()
  t:free()
  for _, method in ipairs { "t", "slice", "clone", "contiguous", "table", "sum", "abs" } do
    test.raises(function() t[method](t) end, "has been freed", method)
  end
  test.raises(function() return other + t end, "b has been freed")
  test.raises(function() other:copy(t) end, "src has been freed")
  contains(tostring(t), "freed")
end)

test("exit with live tensors is clean", function()
  local result = cli.run { "-e", "x = T.ones {8}; y = (x + x):slice {1}", env = { TILUA_DEVICE = T.device() } }
  test.equal(result, { status = 0, out = "", err = "" })
end)

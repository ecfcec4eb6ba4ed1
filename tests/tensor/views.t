-- Views and the methods that copy.
local T = require "tilua"
local test = require "tilua.test"

local function counting(dims)
  local list, count = {}, 1
  for _, size in ipairs(dims) do count = count * size end
  for i = 1, count do list[i] = i - 1 end
  return T.tensor(list, "f32"):reshape(dims)
end

test("t and permute reorder axes", function()
  test.equal(counting({ 2, 3 }):t(), { { 0, 3 }, { 1, 4 }, { 2, 5 } })
  local moved = counting({ 2, 3, 4 }):permute(2, 0, 1)
  test.equal({ moved.shape, moved.strides, moved:get(3, 1, 2) }, { { 4, 2, 3 }, { 1, 12, 4 }, 23 })
  test.raises(function() moved:permute(0, 0, 1) end, "axis 0 is named twice")
  test.raises(function() moved:permute(1, 2, 3) end, "from 0 to 2, got 3")
  test.raises(function() T.zeros({ 3 }):t() end, "needs two axes")
end)

test("slices are half-open, and write through", function()
  local t = counting { 3, 4 }
  test.equal(t:slice({ 1, 3 }, { 2 }), { { 6, 7 }, { 10, 11 } })
  test.equal(t:slice({}, { 1, 2 }), { { 1 }, { 5 }, { 9 } })
  test.equal(t:slice({ 3, 3 }).shape, { 0, 4 })
  t:slice({ 0, 2 }, { 1, 3 }):copy(T.tensor { -1, -2 })
  test.equal(t, { { 0, -1, -2, 3 }, { 4, -1, -2, 7 }, { 8, 9, 10, 11 } })
  test.raises(function() t:slice { -1, 2 } end, "got -1")
  test.raises(function() t:slice { 2, 1 } end, "from 2 to 3, got 1")
  test.raises(function() t:slice({}, {}, {}) end, "3 ranges")
  test.raises(function() t:slice(1, 2) end, "{from, to}")
end)

test("reshape gives a view or says that there is none", function()
  local columns = counting({ 4, 6 }):slice({}, { 0, 4 })
  test.equal(columns:reshape({ 2, 2, 2, 2 }).strides, { 12, 6, 2, 1 })
  test.raises(function() columns:reshape { 16 } end, "contiguous()")
  test.raises(function() columns:reshape { 15 } end, "has 16 elements")
  test.equal(columns:contiguous():reshape({ 16 }):get(4), 6)
end)

test("any reshape that is granted keeps the order of the elements", function()
  math.randomseed(1)
  local shapes = { { 24 }, { 2, 12 }, { 6, 4 }, { 4, 6 }, { 3, 2, 4 }, { 2, 1, 3, 4 }, { 2, 2, 2, 3 }, { 12, 2, 1 } }
  local orders, granted = { { 0, 1, 2 }, { 1, 0, 2 }, { 2, 0, 1 }, { 0, 2, 1 } }, 0
  for _ = 1, 100 do
    local base = counting { 2, 3 + math.random(0, 1), 4 + math.random(0, 1) }
    local view, dims = base:slice({}, { 0, 3 }, { 0, 4 }):permute(orders[math.random(4)]), shapes[math.random(8)]
    local ok, reshaped = pcall(view.reshape, view, dims)
    if ok then test.equal(reshaped, view:clone():reshape(dims)) end
    granted = granted + (ok and 1 or 0)
  end
  test.ok(granted > 10 and granted < 90)
end)

test("clone is independent, while contiguous and to return the tensor itself if they can", function()
  local t = counting { 2, 2 }
  t:clone():set(9, 0, 0)
  test.equal(t:get(0, 0), 0)
  test.ok(rawequal(t:contiguous(), t) and rawequal(t:to "f32", t) and rawequal(t:to(t.device), t))
  test.equal(t:t():contiguous().strides, { 2, 1 })
  test.raises(function() t:to "float" end, "It can be")
end)

test("a copy between overlapping views reads before it writes", function()
  local t = counting { 40 }
  t:slice({ 1 }):copy(t:slice { 0, 39 })
  test.equal(t:slice { 1 }, counting { 39 })
  local square = counting { 9, 9 }
  test.equal(square:copy(square:t()), counting({ 9, 9 }):t())
  test.raises(function() square:copy(t) end, "(40), which does not broadcast to (9, 9)")
end)

test("views cross devices", function()
  test.needs_gpu()
  local view = counting({ 5, 7 }):slice({ 1 }, { 2, 6 }):t()
  local moved = view:to { device = "cpu", dtype = "i32" }
  test.equal({ moved.device, moved.dtype, moved:get(3, 3) }, { "cpu", "i32", 33 })
  test.equal(T.zeros({ 4, 4 }, "f16"):t():copy(moved:t()), view:t())
  test.raises(function() return view + view:to "cpu" end, "a is on the gpu and b on the cpu")
end)

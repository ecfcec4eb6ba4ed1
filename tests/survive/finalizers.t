-- A finalizer may run at any allocation inside an op.
local T = require "tilua"
local cli = require "tests.support.cli"
local ffi = require "ffi"
local storage = require "tilua.tensor.storage"
local test = require "tilua.test"

---Runs fn, and calls `meddle` when it allocates its nth tensor, as a finalizer could.
local function at_allocation(n, meddle, fn)
  return storage.watch({ allocated = function()
    n = n - 1
    if n == 0 then meddle() end
  end }, fn)
end

test("an operand that is freed in the middle of an op is refused", function()
  for _, op in ipairs {
    function(x) return T.gemm(x, x) end,
    function(x) return x + 1 end,
    function(x) return T.with({ backend = "reference" }, T.softmax, x) end,
  } do
    local x = T.ones { 256, 256 }
    local ok, problem = pcall(at_allocation, 1, function() x:free() end, function() return op(x) end)
    test.ok(not ok and (problem:find "has been freed" or problem:find "has been released"), tostring(problem))
  end
end)

test("so is a tensor of its chain", function()
  local x, bias = T.ones { 4, 4 }, T.ones { 4 }
  test.raises(function()
    at_allocation(1, function() bias:free() end, function() T.apply(x, T.chain():bias(bias)) end)
  end, "has been freed")
end)

test("another tensor may be freed, and another op called", function()
  local x, other = T.ones { 4, 4 }, T.ones { 4 }
  local function meddle() return (other + other):free(), other:free() end
  test.equal(at_allocation(1, meddle, function() return T.gemm(x, x) end):sum(), 64)
end)

test("ops hold their temporary arguments while the collector never rests", function()
  local function churn() ffi.gc(ffi.new "char[1]", function() T.ones({ 2 }):sum() end) end
  local pause, pace = collectgarbage("setpause", 0), collectgarbage("setstepmul", 2000)
  local sums = {}
  for i = 1, 150 do
    churn()
    local s = T.gemm(T.ones { 32, 16 }, T.ones { 16, 32 }, { layout = T.layout.dense { seq = 32 }:causal():t(),
      epilogue = T.chain():mul(T.full({ 32 }, 2)):map(function(v, w) return v + w end, i % 2), dtype = "f" .. 32 })
    local grouped = T.gemm(T.ones { 4, 2 }, T.ones { 2, 2, 2 }, { m_offsets = { 0, i % 4, 4 } })
    sums[i] = s:to_dense():sum() - i % 2 * 768 + grouped:sum()
  end
  collectgarbage("setpause", pause)
  collectgarbage("setstepmul", pace)
  test.equal({ math.min(unpack(sums)), math.max(unpack(sums)) }, { 32 * 768 + 16, 32 * 768 + 16 })
end)

test("a script's own settings of the collector hold, and a short pause does not stall it", function()
  local script = [[
    local pace = collectgarbage("setstepmul", 300)
    T.ones { 4 }:sum()
    assert(collectgarbage("setstepmul", pace) == 300)
    collectgarbage("setpause", 100)
    collectgarbage()
    local lists = {}
    for i = 1, 1e5 do lists[i % 100] = { i } end
    print(lists[0][1])]]
  test.equal(cli.output(("(ulimit -t 10; %s) 2>&1"):format(cli.command { "-e", script })), "100000")
end)

test("a finalizer can make a tensor once the loop over a shape has been compiled", function()
  local script = [[
    local ffi, list = require "ffi", {}
    for i = 1, 2000 do list[i] = i end
    require("tilua.tensor.shape").list_length(list)
    ffi.gc(ffi.new "char[1]", function() print(T.ones({ 2 }):sum()) end)
    collectgarbage()]]
  test.equal(cli.output(("(ulimit -t 10; %s) 2>&1"):format(cli.command { "-e", script })), "2")
end)

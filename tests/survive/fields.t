-- The fields that reach C cannot be assigned, and a finalizer cannot reach released memory.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local nvrtc = require "tests.support.nvrtc"

local function refuses(object, fields)
  for name in fields:gmatch "%S+" do
    local before = tostring(object[name])
    test.raises(function() object[name] = "f64" end, "cannot", name)
    test.raises(function() object[name] = nil end, "cannot", name)
    test.equal(tostring(object[name]), before)
  end
end

test("a tensor's fields are refused, and a script's own are kept", function()
  for _, t in ipairs { T.ones { 4, 4 }, T.ones({ 4, 4 }):t() } do
    refuses(t, "dtype device shape strides dims pitches offset storage freed")
    t.name = "x"
    t.name = t.name .. "y"
    test.equal({ type(t), t.name, t:sum() }, { "table", "xy", 16 })
  end
  test.raises(function() T.ones({ 1 }).dtype = "f64" end, "a tensor's dtype cannot be assigned; use t:to")
end)

test("so are those of sparse tensors and layouts", function()
  local L = T.layout.dense { seq = 16 }
  local s = T.sparse(T.ones { 1, 16, 16 }, L)
  refuses(s, "values layout stored_layout transposed dtype device")
  refuses(L, "block heads block_rows block_cols nnz columns row_starts")
  test.raises(function() L.columns[0] = 1e9 end, "constant")
  test.raises(function() L:t().row_starts[1] = 1e9 end, "constant")
  test.equal(s:to_dense():sum(), 256)
end)

test("so are a chain's steps", function()
  local chain = T.chain():mul(2)
  for i = 1, 2 do test.raises(function() chain[i] = { kind = 99 } end, "cannot be assigned") end
  test.equal(T.apply(T.ones { 1 }, chain), { 2 })
end)

test("so are those of a kernel's arguments", function()
  refuses(T.i32(1), "data bytes kind")
  refuses(T.tensor_map(T.ones { 8, 8 }, { box = { 8, 8 } }), "tensor box swizzle rank")
end)

test("so are those of a kernel", function()
  nvrtc.needed()
  local kernel = T.kernel("__global__ void nothing() {}", "nothing")
  refuses(kernel, "program source name flags")
  kernel.note = "mine"
  test.equal(kernel.note, "mine")
end)

local FINALIZER = [[
local function arm()
  local guard, t = newproxy(true), T.ones { 64, 64 }
  getmetatable(guard).__gc = function() print(pcall(function() return %s end)) end
  return guard
end
]]

for use, value in pairs {
  ["t:sum()"] = 4096, ["t:get(0, 0)"] = 1, ["tostring(t):match '%((%d+)'"] = 64, ["T.gemm(t, t):max()"] = 64,
  ["T.softmax(t):max()"] = 1 / 64, ["t:set(3, 0, 0):max()"] = 3,
} do
  test(use .. " in a finalizer still finds its tensor", function()
    local at_exit = cli.run { "-e", FINALIZER:format(use) .. "kept = arm()" }
    test.equal({ at_exit.status, at_exit.out }, { 0, "true\t" .. value .. "\n" })
    local collected = cli.run { "-e", FINALIZER:format(use) .. "arm() collectgarbage() print 'alive'" }
    test.equal({ collected.status, collected.out }, { 0, "true\t" .. value .. "\nalive\n" })
  end)
end

-- .npy in every order, byte order, version and dtype.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local samples = require "tests.support.samples"

local pack, npy = samples.pack, samples.npy

local function load(bytes, o) return T.load(samples.file("x.npy", bytes), o) end

local function refuses(bytes, message) test.raises(function() load(bytes) end, message) end

local TYPES = {
  f4 = { "float", "f32" }, f8 = { "double", "f64" }, i1 = { "int8_t", "i32" }, i2 = { "int16_t", "i32" },
  i4 = { "int32_t", "i32" }, i8 = { "int64_t", "i64" }, u1 = { "uint8_t", "i32" }, u2 = { "uint16_t", "i32" },
  u4 = { "uint32_t", "i64" }, u8 = { "uint64_t", "i64" },
}

test("every dtype, in both byte orders, both memory orders and three versions", function()
  for code, types in pairs(TYPES) do
    local last = code:find "u" and math.min(2 ^ (8 * code:sub(2)) - 1, 2 ^ 53) or -6
    for case = 0, 11 do
      local big, fortran = case % 2 == 1, case % 4 > 1
      local data = pack(types[1], fortran and { 1, 4, 2, 5, 3, last } or { 1, 2, 3, 4, 5, last }, big)
      local t = load(npy((big and ">" or "<") .. code, "(2, 3)", data, { fortran = fortran, version = case % 3 + 1 }))
      test.equal({ t:table(), t.dtype, t.strides }, { { { 1, 2, 3 }, { 4, 5, last } }, types[2], { 3, 1 } }, code)
    end
  end
  test.equal(load(npy(">f2", "(2,)", "\60\0\192\0")), { 1, -2 })
  test.equal(load(npy("|b1", "(2,)", "\1\0")), { 1, 0 })
end)

test("Fortran order with three axes, no axes and no elements", function()
  local data = pack("float", { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 })
  test.equal(load(npy("<f4", "(2, 3, 2)", data, { fortran = true })):table()[2], { { 1, 7 }, { 3, 9 }, { 5, 11 } })
  test.equal(load(npy("<f4", "()", pack("float", { 7 }))):table(), 7)
  test.equal(load(npy("<f4", "(0, 3)", "", { fortran = true })).shape, { 0, 3 })
end)

test("a NaN of any payload is read as a NaN", function()
  for _, last_two in ipairs { "\255\255", "\251\255", "\249\255", "\240\127" } do
    test.equal(load(npy("<f8", "(1,)", ("\255"):rep(6) .. last_two)):get(0), 0 / 0)
  end
  test.equal(load(npy("<f4", "(2,)", ("\255"):rep(4) .. "\0\0\128\255")):table(), { 0 / 0, -1 / 0 })
end)

test("headers as other writers spell them", function()
  local header = '{ "shape" :(1L,2L),"fortran_order":False,"descr":"=i4"}'
  test.equal(load(samples.npy_with_header(header, pack("int32_t", { 1, 2 }))), { { 1, 2 } })
end)

test("dtype converts floats only, and device places the tensor", function()
  local floats, integers = npy("<f8", "(1,)", pack("double", { 257 })), npy("<i4", "(1,)", pack("int32_t", { 257 }))
  test.equal({ load(floats, "bf16"):get(0), load(integers, "bf16"):get(0) }, { 256, 257 })
  test.equal({ load(floats).device, load(floats, "cpu").device }, { T.device(), "cpu" })
  test.raises(function() load(floats, "i32") end, "converts floats only")
  test.raises(function() load(floats, { name = "x" }) end, "does not apply")
end)

test("a saved view has the bytes that NumPy would write, with bf16 widened", function()
  local path = cli.folder() .. "/x.npy"
  T.save(path, T.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }):t())
  local header = "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }"
  header = header .. (" "):rep(117 - #header) .. "\n"
  test.equal(cli.read(path), samples.npy_with_header(header, pack("float", { 1, 4, 2, 5, 3, 6 })))
end)

test("every other dtype and rank comes back as it was", function()
  local path = cli.folder() .. "/X.NPY"
  for _, dtype in ipairs { "f16", "f32", "f64", "i32", "i64" } do
    for _, dims in ipairs { {}, { 5 }, { 2, 0 }, { 2, 3, 4 }, { 300001 } } do
      local t = T.randint(dims, -999, 999, dtype)
      T.save(path, t)
      test.equal({ T.load(path), T.contents(path) }, { t, { shape = dims, dtype = dtype } })
    end
  end
end)

test("a file cut anywhere is refused", function()
  local whole = npy("<f4", "(2,)", pack("float", { 1, 2 }))
  for length = 0, #whole - 1 do refuses(whole:sub(1, length), "x.npy: ") end
end)

test("lying and unsupported headers are refused by name", function()
  refuses(npy("<f4", "(1000000, 1000000)", "1234"), "the shape (1000000, 1000000) would end at byte 4000000000")
  refuses(npy("<f4", "(4294967296, 4294967296)", ""), "too large")
  for _, shape in ipairs { "(-1,)", "(2.5,)", "(1 1)", "(,)", "[1]" } do refuses(npy("<f4", shape, "1234"), "tuple") end
  refuses(npy("<c8", "(1,)", "12345678"), 'the dtype is "<c8"')
  refuses(npy("|O", "(1,)", "12345678"), 'the dtype is "|O"')
  refuses(npy("<V2", "(1,)", "12"), "bfloat16")
  refuses(npy("<u8", "(1,)", ("\255"):rep(8)), "i64 cannot hold")
  refuses(npy("<f4", "()", "1234", { version = 4 }), "version is 4.0")
  refuses(samples.npy_with_header("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': ()}", "1234"), "dtype")
  refuses(samples.npy_with_header("{'descr': '<f4', 'shape': ()}", "1234"), "not a dict of")
  refuses("PK\3\4 and more", ".npz")
end)

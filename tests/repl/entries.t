-- What the REPL makes of an entry, what Tab offers and what help() finds. terminal.t covers the keys.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local complete = require "tilua.cli.repl.complete"
local contains = require "tests.support.contains"

local function printed(input)
  local result = cli.run { stdin = input }
  test.equal({ result.status, result.err }, { 0, "" })
  return result.out
end

test("expressions print, statements do not, and _ is the last value", function()
  test.equal(printed "x = 2\nx, nil, 'a'\ny = 0\n_ * 5\nreturn 1\n\n-- note\n", "2\tnil\ta\n10\n1\n")
end)

test("locals last beyond their entry", function()
  test.equal(printed "local a, b = 1, 2\nlocal function f() return a + b end\nf()", "3\n")
end)

test("entries span lines, with CRLF too", function()
  test.equal(printed "1 +\r\n2\r\nif true then\r\nprint [[a\r\nb]]\r\nend\r\n", "3\na\nb\n")
end)

test("tables print as Lua, cycles and long ones cut short", function()
  test.equal(printed "{ 1, 'a', z = {}, ['b c'] = true }", '{ 1, "a", ["b c"] = true, z = {} }\n')
  test.equal(printed "t = {} t.t = t\nt", "{ t = {...} }\n")
  contains(printed "t = {} for i = 1, 1000 do t[i] = i end\nt", "100, ... 900 more }")
end)

test("a tensor prints as itself", function()
  test.equal(printed "T.tensor { 1, 2 }", cli.run { "-e", "print(T.tensor { 1, 2 })" }.out)
end)

test("piped input goes on after an error, and exits 1", function()
  for _, bad in ipairs { "error 'x'", "x = = 1", "'open", "setmetatable({}, { __tostring = error })" } do
    local result = cli.run { stdin = bad .. "\n7\n" }
    test.equal({ result.status, result.out, result.err ~= "" }, { 1, "7\n", true }, bad)
  end
  contains(cli.run { stdin = "if true then" }.err, "'end' expected")
end)

test("Tab completes globals, fields, methods and options", function()
  _G.weights = T.zeros { 2 }
  for text, insertion in pairs {
    ["x = weig"] = "hts",
    ["T.randi"] = "nt",
    ["T.layout.bigb"] = "ird",
    ["weights:permu"] = "te",
    ["weights.stri"] = "des",
    ["'a'..math.hu"] = "ge",
    ["T.chain():gelu_e"] = "rf",
    ["T.gemm(a, b:t(), { epi"] = "logue = ",
    ["T.gemm(a, T.ones { 1, 2 }, { backend = '(', accu"] = "mulate = ",
    ["T.gemm(a, b, { out = weig"] = "hts",
    ["T.layout.bigbird { random_b"] = "locks = ",
    ["T.experiment { basel"] = "ine = ",
    ["T.randn({ 2 }, { sca"] = "le = ",
    ["  "] = "  ",
  } do
    test.equal(complete.at(text), insertion, text)
  end
end)

test("Tab completes the values of options, and the fields of a config", function()
  _G.best = {}
  for text, insertion in pairs {
    ['T.gemm(a, b, { backend = "ho'] = 'pper"',
    ["T.gemm(a, b, { dtype = 'f32', backend='c"] = "ublas'",
    ["T.gemm(a, b, { backend = "] = '"',
    ['T.gemm(a, b, { precision = "t'] = 'f32"',
    ["T.gemm(a, b, { accumulate = t"] = "rue",
    ['T.gemm(a, b, { config = "'] = 'heuristic"',
    ["T.gemm(a, b, { config = bes"] = "t",
    ["T.gemm(a, b:t(), { out = y, config = { ping"] = "pong = ",
    ["T.gemm(a, b, { config = { tile_m = 128, pingpong = f"] = "alse",
    ['T.gemm_symmetric(a, { config = { scheduler = "d'] = 'ynamic"',
    ["T.gemm(a, b, { config = { split_k = 2 }, bac"] = "kend = ",
    ["T.softmax(x, { config = { thr"] = "eads_per_row = ",
    ['T.softmax(x, { key_mask_mode = "k'] = 'eep"',
    ['T.softmax(x, { causal = "b'] = 'ottom_right"',
    ['T.with({ config = { algorithm = "tw'] = 'o_pass"',
    ["T.with({ config = { swi"] = "zzle = ",
    ['T.explain(f, { card = "RTX '] = '5090"',
    ['T.profile(f, { cache = "h'] = 'ot"',
    ['T.zeros({ 2 }, { dtype = "i3'] = '2"',
    ['T.randn({ 2 }, { device = "c'] = 'pu"',
    ['T.experiment { baseline = "cu'] = 'blas"',
    ["T.experiment { agree = { rt"] = "ol = ",
    ["T.tune(f, { force = tr"] = "ue",
  } do
    test.equal(complete.at(text), insertion, text)
  end
  test.equal({ complete.at 'T.bench(f, { cache = "' }, { nil, '"cold"  "hot"' })
end)

test("Tab offers no value or field that the op would refuse", function()
  for _, text in ipairs {
    'T.gemm(a, b, { dtype = "i', 'T.layout.dense { causal = "', "T.softmax(x, { config = { tile",
    'T.gemm(a, b, { backend = "ma', "T.experiment { sweep = { basel",
  } do
    test.equal({ complete.at(text) }, {}, text)
  end
end)

test("every op that takes a config has fields to offer", function()
  local count = 0
  for name in pairs(getmetatable(T).exports) do
    if type(T[name]) == "function" and complete.at(("T.%s(x, { confi"):format(name)) == "g = " then
      local insertion, choices = complete.at(("T.%s(x, { config = { "):format(name))
      test.ok(insertion or choices, name)
      count = count + 1
    end
  end
  test.ok(count >= 5)
end)

test("Tab lists choices, and offers nothing for what does not exist", function()
  test.equal({ complete.at "math.lo" }, { "g" })
  test.equal({ complete.at "math.log" }, { nil, "log    log10" })
  for _, text in ipairs { "absent.x", "absent.a.b:", "T.zzz", "1.", "weights:dtyp", "weights.stor" } do
    test.equal({ complete.at(text) }, {}, text)
  end
end)

test("help shows the signature, the options and an example", function()
  local text = printed "help(T.gemm)"
  for _, part in ipairs { "T.gemm(a, b", "epilogue", "\n    local " } do contains(text, part) end
  test.equal(printed "help 'T.gemm'", text)
  test.equal(cli.run { "help", "T.gemm" }.out, text)
end)

test("help finds methods, objects, namespaces and pages", function()
  for entry, part in pairs {
    ["help()"] = "T.gemm ",
    ["help(T)"] = "T.gemm ",
    ["help(T.zeros({ 1 }).permute)"] = ":permute(",
    ["help(T.chain())"] = "T.chain(",
    ["help(T.chain().bias)"] = ":bias(v)",
    ["help(T.math.max)"] = "where(",
    ["help 'm_offsets'"] = "T.gemm(",
    ["help(T.layout)"] = "T.layout.fixed",
    ["help(T.layout.fixed)"] = "local_blocks",
    ["help 'raises'"] = "test.raises(",
    ["help 'test.md'"] = "test.needs_gpu(",
  } do
    contains(printed(entry), part)
  end
end)

test("help on the unknown says what to try", function()
  test.raises(function() T.help "sofmax" end, 'did you mean "softmax"')
  test.raises(function() T.help(T.sofmax) end, "got nil")
  test.raises(function() T.help(function() end) end, "give its name")
end)

-- experiments/gpt2_mlp.lua on a checkpoint small enough to work out by hand.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"

local SCRIPT = cli.root .. "/experiments/gpt2_mlp.lua"
local GELU_OF_ONE = 0.841192

for _, prefix in ipairs { "", "transformer." } do
  test(("a layer's MLP, with names that start %q"):format(prefix .. "h."), function()
    local folder, tensors = cli.folder(), { [prefix .. "wte.weight"] = T.zeros({ 1, 2 }, "f32") }
    for name, values in pairs {
      ["c_fc.weight"] = { { 1, 0, -50 }, { 0, 10, 0 } }, ["c_fc.bias"] = { 0, 1, 0 },
      ["c_proj.weight"] = { { 1, 0 }, { 0, 1 }, { 1, 1 } }, ["c_proj.bias"] = { 0, 100 },
    } do
      tensors[prefix .. "h.1.mlp." .. name] = T.tensor(values, "f32")
    end
    T.save(folder .. "/model.safetensors", tensors)
    T.save(folder .. "/x.npy", T.tensor { { 1, 2 } })
    local result = cli.run {
      "run", SCRIPT, "model.safetensors", "layer=1", "dtype=f32", "input=x.npy", "output=y.npy",
      cwd = folder, env = { TILUA_DEVICE = T.device() },
    }
    test.equal(result.status, 0, result.err)
    test.close(T.load(folder .. "/y.npy"), T.tensor({ { GELU_OF_ONE, 121 } }, "f32"), { rtol = 1e-5 })
  end)
end

test("without a path it says what to give", function()
  contains(cli.run { "run", SCRIPT, cwd = cli.folder() }.err, "give the path of a GPT-2 checkpoint")
end)

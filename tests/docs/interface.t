-- The names that scripts rely on. Each must exist and be in the manual; a name is added here and never taken away.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local help = require "tilua.cli.help"
local options = require "tilua.base.options"

local MEMBERS = {
  { "T", function() return T end, [[randn rand zeros ones empty full randint seed tensor index_add apply load save
    contents device gemm gemm_symmetric gemm_backward chain math softmax softmax_backward layout sparse to_sparse check
    compare assert_check assert_close bench profile timeline tune configs explain with kernel i32 i64 f32
    attention attention_backward position quantize dequantize experiment rmsnorm layernorm rmsnorm_backward
    layernorm_backward cross_entropy cross_entropy_backward topk route take index_copy rope cat arange capture]] },
  { "T.layout", function() return T.layout end, [[dense fixed variable bigbird longformer sliding_window random
    from_function from_strings from_tensor from_mtx]] },
  { "T.math", function() return T.math end,
    "exp log sqrt rsqrt tanh erf sigmoid abs min max where sin cos floor round" },
  { "a tensor", function() return T.zeros { 1 } end, [[table get set shape strides dtype device t permute slice reshape
    to clone contiguous copy free abs sum mean max min norm]] },
  { "a chain", function() return T.chain() end, [[mul add bias clamp relu relu_sq gelu_tanh gelu_tanh_approx gelu_erf
    silu sigmoid tanh exp glu swiglu swiglu_oai reglu geglu act keep dact map sum sum_squares max logsumexp drop
    quantize]] },
  { "a layout", function() return T.layout.dense { seq = 16 } end, "strings t causal block heads nnz density" },
  { "a sparse tensor", function() return T.to_sparse(T.zeros { 16, 16 }, T.layout.dense { seq = 16 }) end,
    "to_dense values layout t" },
  { "tilua.test", function() return test end, "test ok equal close checks raises faster skip needs_gpu" },
}

local PATTERN = "seq block heads per_head causal seed "
local OPTIONS = {
  randn = "dtype device seed scale",
  load = "dtype device name names layout fp8",
  gemm = [[epilogue dtype out accumulate m_offsets k_offsets gather batch_order layout precision backend config
    batch_invariant a_scale b_scale]],
  quantize = "dtype per power_of_two backend",
  dequantize = "dtype out backend",
  gemm_symmetric = "epilogue dtype out backend config",
  gemm_backward = "m_offsets k_offsets gather",
  softmax = "scale dtype out backend config bias key_mask mask key_mask_mode mask_mode causal batch_invariant",
  softmax_backward = "scale dtype out backend config",
  attention = [[scale causal window layout block_indices block score sinks q_offsets kv_offsets kv_lengths pages
    batch_invariant out backend config]],
  attention_backward = "deterministic",
  rmsnorm = "weight eps residual batch_invariant", layernorm = "weight bias eps residual batch_invariant",
  rmsnorm_backward = "weight eps residual", layernorm_backward = "weight bias eps residual",
  cross_entropy = "ignore", cross_entropy_backward = "ignore out", take = "weights",
  rope = "positions interleaved inverse out",
  ["layout.fixed"] = PATTERN .. "local_blocks global_blocks global_patterns global_rows",
  ["layout.variable"] = PATTERN .. "local_blocks global_indices global_end_indices global_rows random_blocks",
  ["layout.bigbird"] = PATTERN .. "window_blocks global_blocks random_blocks",
  ["layout.longformer"] = PATTERN .. "window_blocks global_indices global_end_indices",
  ["layout.sliding_window"] = PATTERN .. "window_blocks",
  ["layout.random"] = "rows cols block heads density seed",
  ["layout.from_function"] = "rows cols block heads keep",
  check = "reference", compare = "rtol atol", bench = "cache", timeline = "file", with = "backend batch_invariant",
  experiment = "name sweep quick where case baseline reference agree metrics",
}

local FLAGS = {
  [""] = "-e -i --device --version",
  run = "--quick --log --resume --shard --tune --seed --profile --device",
  report = "--format --html --x --y --series --log-x --log-y --title --size",
  compare = "--threshold",
  test = "--device",
  info = "--device",
}

---Words that are values or fields, which the tests of their ops exercise.
local WORDS = [[bf16 f16 f32 f64 i32 i64 tf32 hopper portable cublas reference heuristic tile_m tile_n cluster_m
  cluster_n pingpong swap_ab swizzle scheduler split_k static dynamic algorithm online two_pass threads_per_row cluster
  launch grid block shared flops bytes position got want bound us samples noise tflops gbps TILUA_DEVICE
  merge light peel registers]]

local reference, manual = cli.output "cat docs/reference/*.md", cli.output "cat docs/*.md docs/reference/*.md"

local function mentions(text, word) return text:find("[^%w_-]" .. word:gsub("%p", "%%%0") .. "[^%w_-]") end

local function holds_for_all(words, property, label)
  local failing = {}
  for word in words:gmatch "%S+" do
    if not property(word) then failing[#failing + 1] = word end
  end
  test.equal(table.concat(failing, " "), "", label)
end

for _, group in ipairs(MEMBERS) do
  local name, make, members = unpack(group)
  test("the members of " .. name, function()
    local owner = make()
    holds_for_all(members, function(word) return owner[word] ~= nil end, "absent")
    holds_for_all(members, function(word)
      return reference:find("`[^`\n]*[.:]" .. word .. "[^%w_]") or mentions(help.text(name) or "", word)
    end, "undocumented")
  end)
end

test("the options of each function", function()
  for name, words in pairs(OPTIONS) do
    test.ok(assert(load("return T." .. name))(), name)
    local known = " " .. table.concat(options.known[name] or {}, " ") .. " "
    holds_for_all(words, function(word) return mentions(known, word) end, "absent from " .. name)
    holds_for_all(words, function(word) return mentions(reference, word) end, "undocumented in " .. name)
  end
end)

test("the commands and their flags", function()
  for command, flags in pairs(FLAGS) do
    local usage = cli.run(command == "" and { "--help" } or { command, "--help" }).out .. cli.run { "--help" }.out
    holds_for_all(flags, function(flag) return mentions(usage, flag) end, "absent from tilua " .. command)
    holds_for_all(command .. " " .. flags, function(word) return mentions(manual, word) end, "undocumented")
  end
end)

test("values and fields", function()
  holds_for_all(WORDS, function(word) return mentions(manual, word) end, "undocumented")
end)

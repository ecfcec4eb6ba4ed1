-- What a mask, a bias or an awkward shape costs a softmax, beside a copy of the same tensor.
local T = require "tilua"

---Each gives the input and the options, from scores of (batch, heads, rows, columns).
---@type table<string, fun(x: Tensor, batch: integer, seq: integer): Tensor, table?>
local KINDS = {
  causal = function(x) return x, { causal = true } end,
  key_mask = function(x, batch, seq) return x, { key_mask = T.randn { batch, seq } } end,
  mask = function(x, _, seq) return x, { mask = T.randn { seq, seq } } end,
  f32_mask = function(x, _, seq) return x, { mask = T.randn({ seq, seq }, "f32") } end,
  bias_and_masks = function(x, batch, seq)
    return x, { bias = T.randn { seq, seq }, mask = T.randn { seq, seq }, key_mask = T.randn { batch, seq } }
  end,
  transposed = function(x) return x:t() end,
  rows_of_2 = function(x, batch, seq) return x:reshape { batch * 8 * seq * seq, 2 } end,
  one_row_a_head = function(x, batch, seq) return x:reshape { batch * 16, seq * seq } end,
}

T.experiment {
  name = "softmax_options",
  sweep = {
    kind = { "causal", "key_mask", "mask", "f32_mask", "bias_and_masks", "transposed", "rows_of_2", "one_row_a_head" },
    batch = 4,
    seq = 2048,
  },
  quick = { batch = 2, seq = 16 },
  baseline = "copy",
  agree = false,
  case = function(p)
    local scores = T.randn { p.batch, 16, p.seq, p.seq }
    local x, options = assert(KINDS[p.kind], "no such kind")(scores, p.batch, p.seq)
    return { softmax = function() return T.softmax(x, options) end, copy = function() return scores:clone() end }
  end,
}

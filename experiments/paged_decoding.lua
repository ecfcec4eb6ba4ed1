-- What pages cost: one new token a sequence, from a cache that is scattered over a pool, beside one that lies whole.
local T = require "tilua"

local STRIDE = 7919 -- a prime, so that stepping by it scatters the pages

T.experiment {
  name = "paged_decoding",
  sweep = { batch = { 1, 16 }, keys = { 1024, 8192, 65536 }, page = { 16, 256 }, heads = 32, key_heads = 8,
    width = 128 },
  quick = { batch = 2, keys = 48, page = 16, heads = 2, key_heads = 1, width = 8 },
  where = function(p) return p.batch * p.keys <= 2 ^ 17 end,
  baseline = "whole",
  case = function(p)
    local each = p.keys / p.page
    local pool, order = { p.batch * each, p.key_heads, p.page, p.width }, {}
    for i = 1, pool[1] do order[i] = i * STRIDE % pool[1] end
    local whole = { p.batch, p.key_heads, p.keys, p.width }
    local q, k, v = T.randn { p.batch, p.heads, 1, p.width }, T.randn(whole), T.randn(whole)
    local pages, lengths = T.tensor(order, "i32"):reshape { p.batch, each }, T.full({ p.batch }, p.keys, "i32")
    local function pooled(cache)
      local in_order = cache:reshape { p.batch, p.key_heads, each, p.page, p.width }:permute(0, 2, 1, 3, 4)
      return T.index_add(T.zeros(pool), order, in_order:contiguous():reshape(pool))
    end
    local keys, values = pooled(k), pooled(v)
    return {
      whole = function() return (T.attention(q, k, v)) end,
      paged = function() return (T.attention(q, keys, values, { pages = pages, kv_lengths = lengths })) end,
    }
  end,
}

-- The scoreboard's rows about looking inside: what a timeline's marks cost, and whether the parts add up to the whole.
local T = require "tilua"
local llama = require "layers.llama"

local RUNS = 3

local rows = {}

---@type { name: string, make: fun(size: integer): function }[]
local KERNELS = {
  { name = "a product", make = function(size)
    local a, b = T.randn { size, size }, T.randn { size, size }
    return function() return T.gemm(a, b) end
  end },
  { name = "causal attention", make = function(size)
    local q, k, v = T.randn { 2, 16, size, 128 }, T.randn { 2, 16, size, 128 }, T.randn { 2, 16, size, 128 }
    return function() return T.attention(q, k, v, { causal = true }) end
  end },
}

---@param us number
---@param whole number
---@return number
local function percent_off(us, whole) return 100 * math.abs(us / whole - 1) end

---@param parts { us: number }[]
---@return number
local function total_us(parts)
  local sum = 0
  for _, part in ipairs(parts) do sum = sum + part.us end
  return sum
end

for _, kernel in ipairs(KERNELS) do
  rows[#rows + 1] = { name = ("timeline of %s against its time without marks"):format(kernel.name), most = 10,
    unit = "%", measure = function(quick)
      if T.device() == "cpu" then return nil end
      local fn, times = kernel.make(quick and 256 or 4096), {}
      for i = 1, RUNS do times[i] = total_us(T.timeline(fn)) end
      table.sort(times)
      return percent_off(times[(RUNS + 1) / 2], T.bench(fn, { cache = "hot", samples = 11 }).us)
    end }
end

rows[#rows + 1] = { name = "Llama layer's profile against its time", most = 10, unit = "%", measure = function(quick)
  local p = quick and { width = 32, heads = 4, key_heads = 2, hidden = 48 }
    or { width = 4096, heads = 32, key_heads = 8, hidden = 14336 }
  local seq, o = quick and 16 or 8192, { samples = 5 }
  local layer, at = llama.random(p), llama.place(seq, llama.frequencies(p.width / p.heads, 500000))
  local x = T.randn { 1, seq, p.width }
  local function forward() return (llama.forward(layer, x, at, {})) end
  return percent_off(total_us(T.profile(forward, o)), T.bench(forward, o).us)
end }

return rows

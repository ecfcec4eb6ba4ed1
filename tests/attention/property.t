-- Seeded random calls of attention and its gradient. Our kernels are held to the float64 reference, and that to an
-- oracle in plain Lua.
local T = require "tilua"
local test = require "tilua.test"
local arrays = require "tests.support.arrays"
local attentions = require "tests.support.attentions"
local oracle = require "tests.support.attention_oracle"
local products = require "tests.support.products"

local DIFFERENCING_NOISE = 1e-6

local function hold_to(wanted, results, text, noise)
  test.equal(#results, #wanted, text)
  for i, want in ipairs(wanted) do
    test.equal(arrays.difference(results[i], want, noise), nil, text .. ": result " .. i)
  end
end

local function hold_to_oracle(c)
  local out, lse = T.attention(c.q, c.k, c.v, c.o)
  hold_to({ oracle.forward(c.q, c.k, c.v, c.o, c.steps) }, { out, lse }, c.text)
  if c.o.pages then return end
  hold_to({ oracle.backward(c.dout, c.q, c.k, c.v, out, lse, c.o, c.steps) },
    { T.attention_backward(c.dout, c.q, c.k, c.v, out, lse, c.o) }, c.text .. ", backward", DIFFERENCING_NOISE)
end

---@return integer elements that were checked
local function hold_to_reference(c)
  local verdict = T.check(function()
    local out, lse = T.attention(c.q, c.k, c.v, c.o)
    if not c.o.pages then T.attention_backward(c.dout, c.q, c.k, c.v, out, lse, c.o) end
  end)
  test.ok(not verdict.failed, c.text .. ": " .. tostring(verdict))
  return verdict.elements
end

local backends = products.backends()
if backends[1] ~= "reference" and not test.small then backends[#backends + 1] = "reference" end

for _, backend in ipairs(backends) do
  local count = test.small and 3 or backend == "reference" and 25 or 60
  for _, form in ipairs(attentions.FORMS) do
    test(("%d random %s calls on %s"):format(count, form, backend), function()
      local elements = 0
      for seed = 1, count do
        local c = attentions.draw(1000 * #form + seed, form, backend)
        if backend == "reference" then hold_to_oracle(c) end
        elements = elements + hold_to_reference(c)
      end
      test.ok(elements > 10 * count, "the calls were not all empty")
    end)
  end
end

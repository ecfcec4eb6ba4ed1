-- Greedy decoding with a Llama-family model, with a KV cache and a captured step. Each step leaves its token and its
-- position on the device for the next, so the host waits only at the end. The last line has the new ids.
--   tilua run experiments/generate.lua model=FOLDER tokens=1,2,3 new=32 dtype=f32
local T = require "tilua"
local llama = require "layers.llama"
local read_checkpoint = require "layers.checkpoint"

local folder, prompt, new, dtype = T.arg "model", T.arg("tokens", { 1 }), T.arg("new", 16), T.arg("dtype", "bf16")
if not folder then error("give the folder of a Llama-family model, as in model=FOLDER tokens=1,2,3 new=32", 0) end
if new < 0 or new % 1 ~= 0 then error(("new is %s; it must be a whole number of at least 0"):format(new), 0) end

local model, capacity = read_checkpoint(tostring(folder), dtype), #prompt + new
for _, id in ipairs(prompt) do
  if id % 1 ~= 0 or id < 0 or id >= model.embedding.shape[1] then
    error(("tokens has %s; this model's ids are 0 to %d"):format(id, model.embedding.shape[1] - 1), 0)
  end
end

local at, caches = llama.place(capacity, model.frequencies), {}
for i, layer in ipairs(model.layers) do caches[i] = llama.cache(layer, 1, capacity) end

local sequence = T.cat { T.tensor(prompt, "i32"), T.zeros({ new }, "i32") }
local counters = T.tensor({ #prompt - 1, #prompt }, "i32")
local last, length = counters:slice { 0, 1 }, counters:slice { 1, 2 }

---Runs the model on the tokens at these positions, which end the sequence, and appends the likeliest next token.
---@param positions Tensor
local function extend(positions)
  at.positions, at.lengths = positions, length
  local x = T.take(model.embedding, T.take(sequence, positions):reshape { 1, -1 })
  for i, layer in ipairs(model.layers) do x = llama.forward(layer, x, at, { cache = caches[i] }) end
  local final = T.rmsnorm(x:slice({}, { x.shape[2] - 1 }), { weight = model.norm, eps = model.eps })
  local _, best = T.topk(T.gemm(final, model.head:t(), { dtype = "f32" }), 1)
  T.index_copy(sequence, length, best:reshape { 1 })
  counters:copy(counters + 1)
end

if new > 0 then extend(T.arange(#prompt)) end
local step = new > 1 and T.capture(function() extend(last) end)
T.synchronize()
local start = T.clock()
for _ = 3, new do step() end
T.synchronize()

if new > 2 then
  print(("%.1f tokens a second, over %d captured steps on the %s"):format((new - 2) / (T.clock() - start), new - 2,
    T.device():upper()))
end
print(table.concat(sequence:slice { #prompt }:table(), ","))

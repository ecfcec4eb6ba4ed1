-- The temporaries of one launch. They are freed as soon as it is queued, which the stream's order makes safe.
local tensor = require "tilua.tensor"

local scratch = {}

---@type Tensor[]
local held = {}

---@param t Tensor
---@return Tensor t
function scratch.hold(t)
  held[#held + 1] = t
  return t
end

---@param dims integer[]
---@param element Dtype
---@param where Device
---@return Tensor
function scratch.allocate(dims, element, where) return scratch.hold(tensor.allocate(dims, element, where)) end

function scratch.release()
  for i = #held, 1, -1 do
    held[i]:free()
    held[i] = nil
  end
end

return scratch

-- JSON with one spelling for each value: keys are sorted, and numbers read back exactly. dkjson quotes and parses.
local dkjson = require "dkjson"

local json = {}

json.null = setmetatable({}, { __name = "null" })

---Stands for `[]`, since an empty table is written as `{}`.
json.empty_list = {}

---The shortest of 15, 16 or 17 digits that reads back as x; "nan", "inf" or "-inf" for those.
---@param x number
---@return string
function json.number(x)
  if x ~= x then return "nan" end
  for digits = 15, 16 do
    local text = ("%." .. digits .. "g"):format(x)
    if tonumber(text) == x then return text end
  end
  return ("%.17g"):format(x)
end

---@param t table
---@return boolean
function json.is_list(t)
  local count = 0
  for _ in pairs(t) do count = count + 1 end
  for i = 1, count do
    if t[i] == nil then return false end
  end
  return count > 0
end

---@param t table
---@return any[]
function json.sorted_keys(t)
  local keys = {}
  for key in pairs(t) do keys[#keys + 1] = key end
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  return keys
end

---@param t table
---@param first? string[] keys to write before the others
---@return string
local function encode_object(t, first)
  local members, written = {}, {}
  for _, keys in ipairs { first or {}, json.sorted_keys(t) } do
    for _, key in ipairs(keys) do
      if not written[key] then members[#members + 1] = dkjson.quotestring(tostring(key)) .. ":" .. json.encode(t[key]) end
      written[key] = true
    end
  end
  return "{" .. table.concat(members, ",") .. "}"
end

---JSON has no NaN or infinity, so those become strings.
---@param value any plain data
---@param first? string[] for an object: keys to write before the others, as null if absent
---@return string
function json.encode(value, first)
  if value == nil or value == json.null then return "null" end
  if value == json.empty_list then return "[]" end
  if type(value) == "boolean" then return tostring(value) end
  if type(value) == "number" then return (math.abs(value) < math.huge and "%s" or '"%s"'):format(json.number(value)) end
  if type(value) ~= "table" then return dkjson.quotestring(tostring(value)) end
  if not json.is_list(value) then return encode_object(value, first) end
  local items = {}
  for i, item in ipairs(value) do items[i] = json.encode(item) end
  return "[" .. table.concat(items, ",") .. "]"
end

---The value, or nil if the text is anything but one JSON value. A null is read as nil.
---@param text string
---@return any
function json.decode(text)
  local ok, value, after = pcall(dkjson.decode, text, 1, nil, nil, nil)
  if ok and not text:find("%S", after) then return value end
end

return json

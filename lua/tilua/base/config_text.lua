-- config_text(config) is the config as Lua source, with its fields in order, so equal configs have equal texts.
local errors = require "tilua.base.errors"

---@param config table
---@return string
return function(config)
  local fields = {}
  for name, value in pairs(config) do
    fields[#fields + 1] = ("%s = %s"):format(tostring(name):gsub("[^%w_]", "?"), errors.describe(value))
  end
  table.sort(fields)
  return "{ " .. table.concat(fields, ", ") .. " }"
end

-- shallow_copy(t) is a new table with t's fields, and no metatable.

---@param t table
---@return table
return function(t)
  local copy = {}
  for key, value in pairs(t) do copy[key] = value end
  return copy
end

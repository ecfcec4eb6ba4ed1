-- watch(hooks, fn, ...) runs fn(...) with some of the storage hooks replaced.
local finally = require "tilua.finally"
local storage = require "tilua.storage"

---@param hooks table<string, function>
---@param fn function
---@param ... any
---@return any ...
return function(hooks, fn, ...)
  local previous = {}
  for name in pairs(hooks) do previous[name] = storage.hooks[name] end
  return finally(function()
    for name in pairs(hooks) do storage.hooks[name] = previous[name] end
  end, function(...)
    for name, hook in pairs(hooks) do storage.hooks[name] = hook end
    return fn(...)
  end, ...)
end

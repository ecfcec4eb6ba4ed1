-- What Tab offers: globals, fields, methods, and the options and their values in the call that the cursor is in.
-- It looks values up but never calls the user's functions.
local manual = require "tilua.cli.manual"
local options = require "tilua.base.options"

local complete = {}

local WIDTH, MAX_INHERITANCE = 80, 8

---The value of a path such as "T.layout", or nil.
---@param path string
---@return any
local function resolve(path)
  local value = _G
  for name in path:gmatch "[^.:]+" do
    local ok, field = pcall(function() return value[name] end)
    if not ok then return nil end
    value = field
  end
  return value
end

---The names that a value holds or inherits. The manual adds those that only an __index function knows.
---@param value any
---@return string[]
local function keys_of(value)
  local names = {}
  for _ = 1, MAX_INHERITANCE do
    local meta = getmetatable(value)
    meta = type(meta) == "table" and meta or {}
    local parent = rawget(meta, "__index")
    local is_opaque = type(value) ~= "table" or rawget(meta, "__name") == "tensor"
    for name in pairs(is_opaque and {} or value) do names[#names + 1] = name end
    for name in pairs(rawget(meta, "exports") or {}) do names[#names + 1] = name end
    if type(parent) == "function" then
      for _, name in ipairs(manual.members()) do names[#names + 1] = name end
    end
    if type(parent) ~= "table" then break end
    value = parent
  end
  return names
end

---@param path string
---@param methods_only boolean
---@return string[]
local function members(path, methods_only)
  local owner, names = resolve(path), {}
  local lazy = type(getmetatable(owner)) == "table" and getmetatable(owner).exports
  for _, name in ipairs(keys_of(owner)) do
    if type(name) == "string" and name:find "^[%a_][%w_]*$" and not name:find "^__" then
      local member = lazy and lazy[name] or resolve(path .. "." .. name)
      if member ~= nil and (not methods_only or type(member) == "function") then names[#names + 1] = name end
    end
  end
  return names
end

---What can stand in the table constructor that `text` ends in: a call's options, or the value of one of them.
---@param text string
---@return table<string, Values>?
local function open_table(text)
  local flat = text:gsub('%b""', "s"):gsub("%b''", "s"):gsub("%b()", "p"):gsub("%b{}", "t")
  local outer, inner = flat:match "^(.*[{,])%s*([%w_]+)%s*=%s*{[^({]*$"
  flat = outer or flat
  local callee = flat:match "([%w_.:]+)%s*{[^({]*$" or flat:match "([%w_.:]+)%s*%([^({]*{[^({]*$"
  if not callee or not resolve(callee) then return nil end
  for _, op in ipairs { (callee:gsub("^T%.", "")), callee:match "[%w_]+$" } do
    if options.known[op] then return require("tilua.cli.repl.vocabulary").of(op, inner) end
  end
end

---The names that can come next in that table, as "name = ".
---@param text string
---@return string[]?
local function open_options(text)
  local known, names = text:find "[{,]%s*$" and open_table(text), {}
  for name in pairs(known or {}) do names[#names + 1] = name .. " = " end
  return known and names
end

---The values of the option that `text` ends in, as Lua writes them, and as much of one as has been typed.
---@param text string
---@return string[]? literals
---@return string typed
local function open_values(text)
  local before, name, typed = text:match "^(.*[{,])%s*([%w_]+)%s*=%s*([\"']?[%w_ ]*)$"
  local values = before and (open_table(before) or {})[name]
  if not values then return nil, "" end
  local literals, quote = values.is_boolean and { "true", "false" } or {}, typed:match "^'" or '"'
  for _, word in ipairs(values.words or {}) do literals[#literals + 1] = quote .. word .. quote end
  literals[#literals + 1] = values.is_table and "{ " or nil
  return literals, typed
end

---@param before string the line up to the word that is being typed
---@return string[]
local function candidates(before)
  if before:find "[)}]:$" then return manual.members(":") end
  local path, separator = before:match "([%a_][%w_.]*)([.:])$"
  if path then return members(path:match "%.%.(.*)" or path, separator == ":") end
  if before:find "[^.][.:]$" then return {} end
  local names = open_options(before) or members("_G", false)
  return before:find "=%s*$" and { "true", "false", unpack(names) } or names
end

---@param names string[]
---@return string
local function columns(names)
  local width, cells = 0, {}
  for _, name in ipairs(names) do width = math.max(width, #name + 2) end
  local across = math.max(1, math.floor(WIDTH / width))
  for i, name in ipairs(names) do
    name = name:gsub(" = $", "")
    cells[i] = name .. (i == #names and "" or i % across == 0 and "\n" or (" "):rep(width - #name))
  end
  return table.concat(cells)
end

---@param names string[]
---@param word string
---@return string[] sorted
local function starting_with(names, word)
  local matches, seen = {}, {}
  for _, name in ipairs(names) do
    if name:sub(1, #word) == word and not seen[name] then matches[#matches + 1], seen[name] = name, true end
  end
  table.sort(matches)
  return matches
end

---An option's own values go first. Outside quotes, what fits none of them may be the start of a variable's name.
---@param text string
---@return string[] matches
---@return string word that they complete
local function matches_at(text)
  local literals, typed = open_values(text)
  local matches = starting_with(literals or {}, typed)
  if matches[1] or typed:find "^[\"']" then return matches, typed end
  local before, word = text:match "^(.-)([%w_]*)$"
  return starting_with(candidates(before), word), word
end

---@param text string the line up to the cursor
---@return string? insertion
---@return string? choices shown when there is nothing to insert
function complete.at(text)
  if text:find "^%s*$" then return "  " end
  local matches, word = matches_at(text)
  if #matches == 0 then return nil end
  local first, last, shared = matches[1], matches[#matches], #word
  while shared < #first and first:byte(shared + 1) == last:byte(shared + 1) do shared = shared + 1 end
  if shared > #word or #matches == 1 then return first:sub(#word + 1, shared) end
  return nil, columns(matches)
end

return complete

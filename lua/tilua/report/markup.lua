-- Builds HTML and SVG. A string is always text, and is escaped; only what this module made counts as markup.
local json = require "tilua.base.json"

---@class Markup
---@field html string

local markup = {}

local CHARACTER = "[^\128-\191][\128-\191]*"
local ENTITIES = { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;", ['"'] = "&quot;", ["\n"] = "\n" }
setmetatable(ENTITIES, { __index = function() return "&#xfffd;" end }) -- XML cannot hold controls, U+FFFE or U+FFFF.

---@param value string|number
---@return string
local function escape(value)
  if type(value) == "number" then return ("%.5g"):format(value) end
  return (value:gsub('[<>&"%c]', ENTITIES):gsub("\239\191[\190\191]", ENTITIES))
end

---@param html string trusted
---@return Markup
function markup.raw(html) return { html = html } end

---@param content any text, markup, false for nothing, or a list of those
---@param parts string[]
local function flatten(content, parts)
  if type(content) ~= "table" then
    parts[#parts + 1] = content and escape(content) or nil
  elseif content.html then
    parts[#parts + 1] = content.html
  else
    for i = 1, table.maxn(content) do flatten(content[i], parts) end
  end
end

---An element. The named entries of `spec` are its attributes, and the list part is its content.
---@param name string
---@param spec table
---@return Markup
function markup.tag(name, spec)
  local parts, attributes = { "<", name }, {}
  for key, value in pairs(spec) do attributes[key] = type(key) == "string" and value or nil end
  for _, key in ipairs(json.sorted_keys(attributes)) do
    parts[#parts + 1] = (' %s="%s"'):format(key, escape(spec[key]))
  end
  parts[#parts + 1] = ">"
  flatten(spec, parts)
  parts[#parts + 1] = "</" .. name .. ">"
  return { html = table.concat(parts) }
end

---@param text string
---@return integer characters
function markup.length(text) return select(2, text:gsub(CHARACTER, "")) end

---Shortens text to a number of characters.
---@param text string
---@param most number
---@return string
function markup.clip(text, most)
  local kept = {}
  for character in text:gmatch(CHARACTER) do
    if #kept >= most then return table.concat(kept, "", 1, #kept - 1) .. "…" end
    kept[#kept + 1] = character
  end
  return text
end

---Breaks text between words into lines of a number of characters.
---@param text string
---@param most number
---@return string[]
function markup.wrap(text, most)
  local lines = {}
  for word in text:gmatch "%S+" do
    local joined = lines[1] and lines[#lines] .. " " .. word
    if joined and markup.length(joined) <= most then
      lines[#lines] = joined
    else
      lines[#lines + 1] = markup.clip(word, most)
    end
  end
  return lines
end

return markup

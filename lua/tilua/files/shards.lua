-- A .safetensors.index.json: its "weight_map" names, for each tensor, the .safetensors file beside it that holds it.
local errors = require "tilua.base.errors"
local json = require "tilua.base.json"
local lines = require "tilua.base.lines"
local named = require "tilua.files.named"
local safetensors = require "tilua.files.safetensors"
local source = require "tilua.files.source"

local shards = { options = safetensors.options }

local MAX_BYTES = 2 ^ 26

---@param from InputFile
---@return table<string, string>
local function read_map(from)
  if from.size > MAX_BYTES then from:refuse("it has %.0f bytes; the limit is 64 MiB", from.size) end
  local text = from:text(0, from.size, "the index"):gsub("^" .. lines.BOM, "")
  local index = json.decode(text)
  if type(index) ~= "table" then from:refuse_start(lines.wrong_encoding(text) or "it is not a JSON object") end
  local map = index --[[@as table]].weight_map
  if errors.describe(map) ~= "a table" or map[1] ~= nil then from:refuse 'it has no object "weight_map"' end
  for name, file in pairs(map) do
    if type(file) ~= "string" or file:find "^/" or file:find "%c" or ("/" .. file):find "/%.%./" or #file > 255 then
      from:refuse("%s is in %s, which is not a file in the index's folder", source.quote(name), source.quote(file))
    end
  end
  return map
end

---Opens once each shard that the map names, and joins what `read` gives.
---@generic V
---@param from InputFile
---@param map table<string, string>
---@param read fun(shard: InputFile, names: string[]): table<string, V>
---@return table<string, V>
local function gather(from, map, read)
  local names_in, joined, folder = {}, {}, from.path:match "^.*/" or ""
  for _, name in ipairs(json.sorted_keys(map)) do
    names_in[map[name]] = names_in[map[name]] or {}
    table.insert(names_in[map[name]], name)
  end
  for _, file in ipairs(json.sorted_keys(names_in)) do
    local part = source.with(from.label, folder .. file, function(shard) return read(shard, names_in[file]) end)
    for name, value in pairs(part) do joined[name] = value end
  end
  return joined
end

---@param from InputFile
---@return table<string, Summary>
function shards.contents(from)
  return gather(from, read_map(from), function(shard, names)
    return named.pick(shard, safetensors.contents(shard), { names = names })
  end)
end

---@param from InputFile
---@param o { name: string?, names: string[]?, fp8: boolean? }
---@param place Place
---@return Tensor|table<string, Tensor>
function shards.load(from, o, place)
  return named.result(gather(from, named.pick(from, read_map(from), o), function(shard, names)
    return safetensors.load(shard, { names = names, fp8 = o.fp8 }, place)
  end), o)
end

return shards

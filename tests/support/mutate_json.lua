-- Seeded damage to JSON Lines, for fuzzing.
local VALUES = {
  "0", "-0", "-1", "1e308", "1e-320", "1e999", "-1e999", "0.5", "4096.0000000000005", "null", "true", "false", '""',
  '"%s%"', '"<script>"', '"variant"', '"(setup)"', '"cpu"', '"\\u0000\\ud800"', '"64"', "[]", "{}", "[null,1]",
  "[[1]]", "[1e308,1e-308,1]", '[""]', '{"name":1}', '{"name":"x","html":"<script>"}', '{"variant":1}', '{"":{}}',
}

local function pick(list) return list[math.random(#list)] end

local function replace_value(text, at)
  local _, colon = text:find('":', at, true)
  if not colon then return text end
  local after = text:match("^%b[]()", colon + 1) or text:match("^%b{}()", colon + 1) or text:match("()[,}]", colon)
  return text:sub(1, colon) .. pick(VALUES) .. text:sub(after or colon + 1)
end

local MUTATIONS = {
  replace_value, replace_value, replace_value, replace_value,
  function(text, at) return text:sub(1, at - 1) .. string.char(math.random(0, 255)) .. text:sub(at + 1) end,
  function(text, at) return text:sub(1, at) .. text:sub(at + math.random(40)) end,
  function(text, at) return text:sub(1, at) .. text:sub(math.random(#text)) end,
  function(text, at) return text:sub(1, at) .. pick(VALUES):rep(pick { 1, 50 }) .. text:sub(at + 1) end,
}

---The text after one to six mutations. Seeds math.random, which the caller may go on drawing from.
local function damaged(text, seed)
  math.randomseed(seed)
  for _ = 1, math.random(6) do text = pick(MUTATIONS)(text, math.random(#text)) end
  return text
end

return { damaged = damaged, pick = pick }

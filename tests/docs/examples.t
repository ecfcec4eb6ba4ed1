-- Runs every ```lua block of the README and docs/, each in a process and a folder of its own.
-- "```lua gpu" marks one that needs a GPU, "```lua continued" the rest of the one before, and "```lua fragment" one
-- that cannot run.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local manual = require "tilua.cli.manual"

local function examples(path)
  local found, open, number = {}, nil, 0
  for line in io.lines(path) do
    number = number + 1
    if open and line:find "^%s*```" then
      found[#found + 1], open = open, nil
    elseif open then
      open.code = open.code .. line .. "\n"
    elseif line:find "^%s*```lua continued" then
      open = table.remove(found)
    elseif line:find "^%s*```lua" then
      open = { where = path .. ":" .. number, kind = line:match "lua%s*(.*)", code = ("\n"):rep(number) }
    end
  end
  assert(not open, path .. " ends inside a code block")
  return found
end

local function run(example)
  test.ok(example.kind == "" or example.kind == "gpu", "a known kind of block")
  if example.kind == "gpu" then test.needs_gpu() end
  local folder = cli.folder()
  os.execute(("ln -s %s %s"):format(cli.quote(cli.root .. "/experiments"), cli.quote(folder)))
  cli.write(folder .. "/example.lua", example.code)
  local device = example.kind == "gpu" and (os.getenv "TILUA_DEVICE" or "gpu") or "cpu"
  local result = cli.run { "run", "example.lua", "--device", device, cwd = folder, env = { XDG_CACHE_HOME = folder } }
  test.equal(result.status, 0, result.out .. result.err)
end

for path in cli.output("find README.md docs -name '*.md' | sort"):gmatch "[^\n]+" do
  for _, example in ipairs(examples(path)) do
    if example.kind ~= "fragment" then test(example.where, function() run(example) end) end
  end
end

test("every name in T loads and has a section in the reference, and every section's name exists", function()
  local documented, missing, stale = {}, {}, {}
  for _, section in ipairs(manual.sections) do
    for _, name in ipairs(section.names) do
      local field, inner = name:match "^T%.([%w_]+)%.?([%w_]*)"
      if field then documented[field] = true end
      if field and not (T[field] and (inner == "" or T[field][inner])) then stale[#stale + 1] = name end
    end
  end
  for name in pairs(getmetatable(T).exports) do
    if T[name] == nil or not documented[name] then missing[#missing + 1] = name end
  end
  test.equal({ undocumented = table.concat(missing, " "), absent = table.concat(stale, " ") },
    { undocumented = "", absent = "" })
end)

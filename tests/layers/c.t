-- A folder under src/ includes only its own headers and those of the folders below it.
local test = require "tilua.test"
local cli = require "tests.support.cli"

if not io.open "src/tilua.h" then test.skip "needs the sources" end

-- From the bottom. Kernels share the reference's functions of one element. The public header needs only core.
local LAYERS = { "core", "abi", "reference", "kernels", "tilua.h", "ops", "plan", "gpu", "engine", "host", "make" }

local height = {}
for i, name in ipairs(LAYERS) do height[name] = i end

---What is wrong with a file at this path under src/.
local function faults(path, text)
  local found, own = {}, height[path:match "^[^/]*"]
  if not own then return { path .. " is in no layer" } end
  for quote, header in text:gmatch '#%s*include%s*(["<])([^">]*)' do
    local other = height[header:match "^[^/]*"]
    local is_hidden = quote == '"' and not other or other and header:find("..", 1, true)
    if is_hidden or (other or 0) > own then found[#found + 1] = path .. " includes " .. header end
  end
  return found
end

test("no folder includes one above it", function()
  local found, count = {}, 0
  for path in cli.output "cd src && find * -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh'":gmatch "[^\n]+" do
    for _, fault in ipairs(faults(path, cli.read("src/" .. path))) do found[#found + 1] = fault end
    count = count + 1
  end
  test.equal(table.concat(found, "\n"), "")
  test.ok(count > #LAYERS)
end)

test("an include that points up is found, however it is spelt", function()
  for _, header in ipairs { '"gpu/run.h"', "<engine/engine.h>", '"../gpu/run.h"', '"core/../gpu/run.h"' } do
    test.equal(faults("plan/plan.c", "#include " .. header), { "plan/plan.c includes " .. header:sub(2, -2) })
  end
  test.equal(faults("plan/plan.c", '#include <math.h>\n#include "ops/call.h"'), {})
  test.equal(faults("new/file.c", ""), { "new/file.c is in no layer" })
end)

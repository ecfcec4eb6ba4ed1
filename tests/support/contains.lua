-- An assertion that text holds a plain substring.
local test = require "tilua.test"

return function(text, part) test.ok(text:find(part, 1, true), ("%q in %q"):format(part, text)) end

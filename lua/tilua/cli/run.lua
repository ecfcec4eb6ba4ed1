-- tilua run SCRIPT
local script = require "tilua.script"

---@type Command
return {
  summary = "Run a Lua script.",
  define = function(parser)
    parser:argument("script", "The script.")
    parser:argument("args", "Its arguments."):args "*"
  end,
  main = function(args, refuse)
    local why = script.unreadable(args.script)
    if why then refuse(why) end
    script.run(args.script, args.args)
  end,
}

-- Seeded mutations of a log, through the reader and everything that shows what it read.
-- TILUA_FUZZ sets the number of inputs.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local image = require "tilua.report.image"
local significance = require "tilua.report.significance"
local log = require "tilua.report.log"
local mutate = require "tests.support.mutate_json"
local page = require "tilua.report.page"
local plots = require "tilua.report.plots"
local results = require "tilua.report.results"
local resume = require "tilua.lab.resume"
local tables = require "tilua.report.tables"

local INPUTS = tonumber(os.getenv "TILUA_FUZZ") or 2000
local STORED = cli.read "tests/lab/format1.jsonl"
local INTACT = STORED:match "^[^\n]*\n":gsub("stored", "intact")
local SOUND = STORED .. STORED:gsub("4096", "64"):gsub("relu", "silu", 2)
  :gsub('"us":(%d)', '"metrics":{"drift":-%1.5,"rel_error":0.00%1},%0')

local pick = mutate.pick

local function show(lines)
  local all = results.of_lines(lines)
  local wanted = {
    x = pick { "m", "act", "variant", "rel_error", "us", "" }, y = pick { "us", "speedup", "gbps", "drift", "" },
    series = pick { "device", "build", "" }, log_x = pick { true, false }, log_y = pick { true, false },
    size = pick { false, { width = 100, height = 100 }, { width = 900, height = 300 } },
  }
  tables.formats[pick { "table", "csv", "markdown" }](all)
  significance.of_change(pick(lines), pick(lines), 0.02)
  local figure = math.random(4) == 1 and plots.main_figure(all[1], wanted)
  local markup = figure and image(all[1], figure, wanted) or math.random(3) == 1 and page({ all[1] }, wanted) or ""
  test.ok(not markup:find("<script", 1, true), "text became markup")
  test.ok(not markup:find '="[^"]*nan[^"]*"' and not markup:find '="[^"]*inf[^"]*"', "a place is not finite")
end

local function exercise(path)
  local lines = {}
  local readable, why = log.each(path, function(line) lines[#lines + 1] = line end)
  if not readable then return test.ok(why:find "has format" or why:find "UTF%-16", why) end
  test.equal({ lines[#lines].experiment, lines[#lines].us }, { "intact", 40 }, "the sound line after the damage")
  if math.random(8) == 1 then resume.state(resume.attempts(path, "stored")["act=relu m=4096"]) end
  if math.random(3) == 1 then show(lines) end
end

test("no damaged log crashes a report, or hides the sound line after it", function()
  local path = cli.folder() .. "/log.jsonl"
  for seed = 1, INPUTS do
    local text = mutate.damaged(SOUND, seed)
    os.remove(path)
    local ok, problem = pcall(exercise, cli.write(path, text .. "\n" .. INTACT))
    test.ok(ok, ("seed %d: %s"):format(seed, problem))
  end
end)

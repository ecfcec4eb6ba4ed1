-- tilua report: tables, pages and images.
local T = require "tilua"
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"
local lab = require "tests.support.lab"
local picture = require "tilua.lab.picture"

local function count(text, pattern) return select(2, text:gsub(pattern, "")) end

local function report(path, ...)
  local result = cli.run { "report", path, ... }
  test.equal(result.status, 0, result.err)
  return result.out
end

local drawn = lab.drawn

local GRID = {}
for _, m in ipairs { 1024, 64, 256 } do
  for _, act in ipairs { "relu", "silu" } do
    for variant, us in pairs { tilua = m, cublas = 1.25 * m } do
      GRID[#GRID + 1] = { params = { m = m, act = act, k = 8 }, variant = variant, baseline = "cublas", us = us,
        tflops = 500 * m / us, gbps = 1000 * m / us, peak_tflops = 1000, peak_gbps = 3000 }
    end
  end
end
GRID = lab.log(GRID)

test("logs merge, the last line of an identity wins, and rows are in the order of their parameters", function()
  local first = lab.log { { params = { m = 10 } }, { params = { m = 9 } }, { params = { m = 9 }, us = 3 } }
  local rows = {}
  for m, us in report(first, lab.log { { params = { m = 10 }, us = 4 } }):gmatch "\n *(%d+)  tilua +(%S+)" do
    rows[#rows + 1] = m .. " " .. us
  end
  test.equal(rows, { "9 3.000", "10 4.000" })
end)

test("each format gives the speed-up over the baseline, and the device and build", function()
  test.ok(report(GRID):find "^e  k=8\n.*\nrelu +64 +tilua +64.00 .- 1.25x .*device Card A, driver 13.0, build 0.1.0")
  contains(report(GRID, "--format=markdown"), "| relu | 64 | tilua | 64.00 | 0.0% | 500.0 | 1000 | 1.25x | hopper |")
  contains(report(GRID, "--format=csv"), "\ne,relu,8,64,tilua,true,64,,500,1000,1.25,hopper,,Card A,13.0,0.1.0")
end)

test("a tiny speed-up keeps its digits", function()
  contains(report(lab.log { { baseline = "b" }, { variant = "b", us = 0.35 } }), " 0.0035x ")
end)

test("there is no speed-up over a baseline that failed, or that ran on another device", function()
  for _, baseline in ipairs { { variant = "b", ok = false }, { variant = "b", device = "Card B" } } do
    test.ok(not report(lab.log { { baseline = "b" }, baseline }):find "speed%-up")
  end
end)

test("failures and CPU times are pointed out everywhere", function()
  local path = lab.log { { device = "cpu" }, { device = "cpu", params = { m = 2 }, ok = false, error = "no memory" } }
  for _, text in ipairs { report(path), report(path, "--format=markdown"), drawn("--html", path) } do
    contains(text, "m=2 tilua: no memory")
    contains(text, "They say nothing about GPU speed")
  end
  contains(drawn("--svg", path), "They say nothing about GPU speed")
end)

test("parameters stay text", function()
  local entries = {}
  for i, value in ipairs { '<script>"&', "=1+1", "a|*b*\n\27[2J", 'x,"y"' } do
    entries[i] = { experiment = "<i>", variant = "<u>", params = { ["<p>"] = value, us = -1 } }
  end
  local path = lab.log(entries)
  for _, markup in ipairs { drawn("--html", path), drawn("--svg", path) } do
    contains(markup, "&lt;script&gt;&quot;&amp;")
    test.ok(not markup:find "<script" and not markup:find "<[iu]>" and not markup:find "\27")
  end
  local csv, markdown = report(path, "--format=csv"), report(path, "--format=markdown")
  for _, part in ipairs { "<p>,params.us,variant", ",'=1+1,-1,", ',"x,""y""",' } do contains(csv, part) end
  for _, part in ipairs { "| &lt;script&gt;", [[| a\|\*b\*\\n\\x1b\[2J |]] } do contains(markdown, part) end
  contains(report(path), "a|*b*\\n\\x1b[2J")
end)

test("the page has every kind of plot, and needs nothing outside it", function()
  local page, headings = drawn("--html", GRID), {}
  for heading in page:gmatch "<h2>(.-)</h2>" do headings[#headings + 1] = heading end
  test.equal(headings, { "Throughput", "Speed-up over the baseline", "Throughput, by m and act",
    "Speed-up over the baseline, by m and act", "Roofline", "Results" })
  for _, part in ipairs { "<b>1.25×</b>", "3000 GB/s, 1000 TFLOP/s", "Card A", "0.1.0+0123456789" } do
    contains(page, part)
  end
  test.equal({ count(page, "<polyline"), count(page, "<polygon") }, { 6, 6 }, "curves, each with its spread")
  test.ok(not page:find "http" and not page:find "src=" and not page:find "url%(")
end)

test("a curve's points lie where the axes say", function()
  local svg = drawn("--svg", lab.log { { params = { m = 0 }, us = 20 }, { params = { m = 8 }, us = 40 } })
  local function tick(x_or_y, text) return tonumber(svg:match(x_or_y .. '="([%d.]+)"[^<]->' .. text .. "</text>")) end
  local x, y = svg:match '<polyline class="curve c0" points="%S+ ([%d.]+),([%d.]+)"'
  test.close(tonumber(x), tick("x", 8), { atol = 0.1 })
  test.close(tonumber(y), tick("y", 40), { atol = 5 })
end)

test("--x, --y and --series choose the axes of an image that stands alone", function()
  local svg = drawn("--svg", GRID, "--y=speedup", "--series=act")
  test.ok(svg:find '^<svg [^>]*xmlns="http://www.w3.org/2000/svg"' and not svg:find "var%(")
  test.equal({ count(svg, "<polyline"), count(svg, "<svg"), count(svg, ">act = %a+<") }, { 2, 2, 2 })
  local bars = drawn("--svg", GRID, "--x=act", "--y=us")
  test.equal({ count(bars, "<polyline"), count(bars, ">m = %d+<"), count(bars, 'height="14"') }, { 0, 3, 12 })
end)

test("the layouts that a variant used are logged and drawn, small however large they are", function()
  local project = lab.project [[T.experiment { name = "e", case = function()
    local L, dense = T.layout.from_strings({ "110", "001" }, { block = 16 }), T.ones { 32, 48 }
    return function() return T.to_sparse(dense, L) end
  end }]]
  project:run()
  test.equal(project:lines()[1].layouts[1].rows, { "990", "009" })
  contains(drawn("--html", project.log), 'd="M0 0h1v1h-1zM1 0h1v1h-1zM2 1h1v1h-1z"')
  local rows = picture.of_ops { { layout = T.layout.sliding_window { seq = 2 ^ 16, block = 16 } } }[1].rows
  test.equal({ #rows, rows[3] }, { 32, "011" .. ("0"):rep(29) })
end)

test("a wrong call exits 2, and replaces nothing", function()
  local before, file, two = cli.read(GRID), cli.folder() .. "/plot", lab.log { {}, { experiment = "f" } }
  for _, case in ipairs {
    { "absent.jsonl", "absent.jsonl" }, { "is not a log", "Makefile" }, { "Is a directory", "tests" },
    { '"markdown"', GRID, "--format=markdwn" }, { '"act"', GRID, "--html", file, "--x=atc" },
    { '"tflops"', GRID, "--html", file, "--y=flops" }, { "are for plots", GRID, "--x=m" },
    { "would replace a log", two, "--html", GRID }, { "--experiment: e, f", two, "--svg", file },
    { "has a speedup", two, "--experiment=f", "--svg", file, "--y=speedup" },
  } do
    local result = cli.run { "report", unpack(case, 2) }
    test.equal({ result.status, result.out }, { 2, "" }, case[1])
    contains(result.err, case[1])
  end
  test.equal({ cli.read(GRID), (io.open(file)) }, { before })
end)

test("output that cannot be written exits 1, and leaves the old page as it was", function()
  test.equal(lab.shell(cli.command { "report", GRID } .. " >/dev/full").status, 1)
  local page = cli.write(cli.folder() .. "/page.html", "old")
  local result = lab.shell("trap '' XFSZ; ulimit -f 1; " .. cli.command { "report", GRID, "--html", page })
  test.equal({ result.status, cli.read(page) }, { 1, "old" })
end)

test("a page stays small however long the log is, and CSV keeps every row", function()
  local entries = {}
  for i = 0, 7999 do
    entries[i + 1] = { params = { m = i % 20, n = math.floor(i / 20) % 20, k = math.floor(i / 400) } }
  end
  local path = lab.log(entries)
  contains(drawn("--html", path), "6000 more rows are not shown")
  test.equal(count(report(path, "--format=csv"), "\n"), 8001)
end)

-- Figures for print: what tilua report puts on the axes, and how it lays an image out.
local test = require "tilua.test"
local cli = require "tests.support.cli"
local contains = require "tests.support.contains"
local lab = require "tests.support.lab"

local function svg(entries, ...) return lab.drawn("--svg", lab.log(entries), ...) end

local function all(text, pattern)
  local found = {}
  for capture in text:gmatch(pattern) do found[#found + 1] = capture end
  return found
end

local function distinct(list)
  local seen, count = {}, 0
  for _, item in ipairs(list) do
    if not seen[item] then seen[item], count = true, count + 1 end
  end
  return count
end

---The places of the points' markers, which unlike a legend's have tips.
local function places(image)
  local xs, ys = {}, {}
  for x, y in image:gmatch 'transform="translate%((%S+) (%S+)%)"><title>' do
    xs[#xs + 1], ys[#ys + 1] = tonumber(x), tonumber(y)
  end
  return xs, ys
end

---Where the middle of three places lies between the others.
local function fraction(three) return (three[2] - three[1]) / (three[3] - three[1]) end

local function tick(image, class, axis, label)
  local element = image:match('<text class="' .. class .. '"[^>]*>' .. label:gsub("%p", "%%%0") .. "</text>")
  return tonumber(element:match(axis .. '="([%d.]+)"'))
end

local RISING = {
  { params = { m = 1 }, us = 10 }, { params = { m = 2 }, us = 100 }, { params = { m = 3 }, us = 1000 },
}

local ACCURACY = {
  { variant = "a", tflops = 100, metrics = { rel_error = 1e-5, Drift = -1 } },
  { variant = "b", tflops = 400, metrics = { rel_error = 1e-4, Drift = 1 } },
  { variant = "c", tflops = 500, metrics = { rel_error = 1e-2, Drift = 3 } },
}

test("--log-x and --log-y place the points by their logarithms", function()
  local xs, ys = places(svg(RISING))
  test.close(fraction(xs), 1 / 2, { atol = 0.002 })
  test.close(fraction(ys), 90 / 990, { atol = 0.002 })
  local image = svg(RISING, "--log-x", "--log-y")
  xs, ys = places(image)
  test.close(fraction(xs), math.log(2) / math.log(3), { atol = 0.002 })
  test.close(fraction(ys), 1 / 2, { atol = 0.002 })
  test.close(ys[2], tick(image, "end", "y", "100") - 4, { atol = 0.1 })
end)

test("error against speed is a scatter plot, either way round", function()
  local image = svg(ACCURACY, "--x=rel_error", "--y=tflops", "--log-x")
  local xs, ys = places(image)
  test.close(fraction(xs), 1 / 3, { atol = 0.002 })
  test.close(fraction(ys), 3 / 4, { atol = 0.002 })
  test.close(xs[2], tick(image, "middle", "x", "1e-4"), { atol = 0.1 })
  test.ok(image:find ">e: throughput against rel_error<" and not image:find "<polyline")
  xs, ys = places(svg(ACCURACY, "--x=tflops", "--y=rel_error", "--log-y"))
  test.close(fraction(xs), 3 / 4, { atol = 0.002 })
  test.close(fraction(ys), 1 / 3, { atol = 0.002 })
  contains(lab.drawn("--html", lab.log(ACCURACY), "--x=us", "--y=rel_error"), "<h2>rel_error against time</h2>")
end)

test("on a log axis 0 has a place of its own, and what has none is counted", function()
  local entries = {}
  for m, e in ipairs { 0, 0.1, -1, "nan", "inf" } do entries[m] = { params = { m = m }, metrics = { e = e } } end
  local image = svg(entries, "--y=e", "--log-y", "--title=")
  local _, ys = places(image)
  test.equal({ #ys, ys[1] }, { 2, tick(image, "end", "y", "0") - 4 })
  contains(image, "negative on a log axis: 3.")
  local xs = places(svg({ { params = { m = 0 } }, unpack(RISING) }, "--log-x"))
  test.ok(xs[1] < xs[2])
  test.close(fraction { unpack(xs, 2) }, math.log(2) / math.log(3), { atol = 0.002 })
end)

test("a negative metric's bar runs the other way, and its name keeps its capitals", function()
  local image = svg(ACCURACY, "--y=Drift")
  local widths, lefts = all(image, '<rect class="bar[^>]* width="(.-)"'), all(image, '<rect class="bar[^>]* x="(.-)"')
  test.close(lefts[1] + widths[1], tonumber(lefts[2]), { atol = 0.1 })
  test.close(3 * widths[1], tonumber(widths[3]), { atol = 0.1 })
  contains(image, ">e: Drift<")
end)

test("a parameter or a rate goes before a metric of its name, which is then metrics.NAME", function()
  local entries = {}
  for m = 1, 3 do entries[m] = { params = { m = m }, us = 10 ^ m, metrics = { m = m ^ 2, us = m } } end
  local xs, ys = places(svg(entries, "--x=m", "--y=us"))
  test.close(fraction(xs) + fraction(ys), 1 / 2 + 90 / 990, { atol = 0.004 })
  xs, ys = places(svg(entries, "--x=metrics.m", "--y=metrics.us"))
  test.close(fraction(xs) + fraction(ys), 3 / 8 + 1 / 2, { atol = 0.004 })
end)

test("series differ without their colours, in the plot and in its legend", function()
  local entries = {}
  for i = 0, 39 do entries[i + 1] = { variant = ("v%02d"):format(i % 20), params = { m = math.floor(i / 20) } } end
  local image, looks = svg(entries), {}
  local dashes = all(image, '<polyline [^>]*stroke%-dasharray="(.-)"')
  local keys = all(image, '<path class="(%a+ c%d+" d="[^"]*)" transform="[^"]*"></path>')
  for i, key in ipairs(keys) do
    contains(image, '<path class="' .. key .. '" transform="translate(' .. ("%.1f"):format(places(image)[1]))
    keys[i] = key:gsub(" c%d+", "")
    looks[i] = keys[i] .. dashes[i]
  end
  test.equal(all(image, '<line class="curve[^>]*stroke%-dasharray="(.-)"'), dashes)
  test.equal({ distinct { unpack(keys, 1, 12) }, distinct { unpack(dashes, 1, 7) }, distinct(looks) }, { 12, 7, 20 })
end)

test("--size is the image's size, and text shrinks only if the figure would not fit", function()
  local function sizes(image)
    return { image:match '^<svg height="(.-)" viewBox="0 0 (%S+) (%S+)" width="(.-)"' }
  end
  test.equal(sizes(svg(RISING, "--size=330x260")), { "260", "330", "260", "330" })
  local entries = {}
  for i = 1, 60 do entries[i] = { params = { name = "n" .. i } } end
  local image = svg(entries, "--size=300x200")
  local height, inner_width, inner_height, width = unpack(sizes(image))
  test.equal({ width, height }, { "300", "200" })
  test.close(inner_width / inner_height, 1.5, { rtol = 1e-4 })
  test.ok(tonumber(image:match '<g transform=[^>]*>.-<svg height="(.-)"') < tonumber(inner_height))
  contains(lab.drawn("--html", lab.log(RISING), "--size=330x260"), 'viewBox="0 0 330 260"')
end)

test("a title and a metric's name stay text, and a long title is wrapped", function()
  local path = lab.log { { metrics = { ["<b>%s"] = 1 } } }
  for _, flag in ipairs { "--svg", "--html" } do
    local text = lab.drawn(flag, path, "--title", '<i>&"%d\27\255', "--y", "<b>%s", "--x", "<b>%s")
    contains(text, "&lt;i&gt;&amp;&quot;%d&#xfffd;\u{FFFD}FF")
    test.ok(text:find "&lt;b&gt;%%s" and not text:find "<i>" and not text:find "<b>%%")
  end
  local title = "Fused products beside the library's, on one card"
  local lines = all(svg(RISING, "--size=300x300", "--title", title), '<text class="heading"[^>]*>(.-)<')
  test.equal({ #lines, table.concat(lines, " ") }, { 2, title })
end)

test("an empty title leaves a bare figure, but not without the warning about the CPU", function()
  local image = svg(RISING, "--title", "")
  test.ok(not image:find 'class="heading"' and not image:find "Card A" and not image:find "Medians")
  contains(svg({ { device = "cpu" } }, "--title", ""), "They say nothing about GPU speed")
end)

local function on_two(field)
  local entries = {}
  for name, us in pairs { old = 100, new = 50 } do
    for m = 1, 2 do
      entries[#entries + 1] = { [field] = name, params = { m = m }, baseline = "base", us = us }
      entries[#entries + 1] = { [field] = name, params = { m = m }, baseline = "base", variant = "base", us = us + 100 }
    end
  end
  return lab.log(entries)
end

for _, field in ipairs { "device", "build" } do
  test(("--series %s gives each a curve, and a speed-up over its own baseline"):format(field), function()
    local image = lab.drawn("--svg", on_two(field), "--series", field, "--y=speedup")
    test.equal(all(image, ">" .. field .. " = (%a+)<"), { "new", "old" })
    test.equal(all(image, "\n(%S+)×"), { "3.00", "3.00", "2.00", "2.00" })
    test.equal(#all(lab.drawn("--svg", on_two(field), "--series", field), "<polyline"), 4)
  end)
end

test("builds are kept apart only when they are asked for, and not in place of a parameter", function()
  local path = on_two "build"
  test.equal(#all(lab.drawn("--svg", path), "<polyline"), 2)
  contains(lab.drawn("--html", path, "--series=build"), "<th>build</th>")
  local image = svg({ { params = { build = "debug" }, build = "a" }, { params = { build = "debug" }, build = "b" },
    { params = { build = "fast" } } }, "--series=build")
  test.equal({ all(image, ">build = (%a+)<"), #all(image, '<rect class="bar') }, { { "debug", "fast" }, 2 })
end)

test("a wrong call exits 2, and writes nothing", function()
  local path, file = lab.log(ACCURACY), cli.folder() .. "/plot.svg"
  for _, case in ipairs {
    { "as in 640x400", "--size=640" }, { "from 100 to 10000", "--size=640x0" }, { "in pixels", "--size=3inx2in" },
    { '"rel_error"', "--y=rel_err" }, { '"rel_error"', "--x=rel_err" }, { "--series rel_error", "--series=rel_error" },
    { "x is not a number", "--log-x" }, { "against speedup", "--x=speedup" },
  } do
    local result = cli.run { "report", path, "--svg", file, case[2] }
    test.equal({ result.status, (io.open(file)) }, { 2 }, case[2])
    contains(result.err, case[1])
  end
  for _, flag in ipairs { "--log-x", "--log-y", "--title=t", "--size=300x300" } do
    contains(cli.run { "report", path, flag }.err, flag:match "^[^=]*" .. " and its like are for plots")
  end
end)

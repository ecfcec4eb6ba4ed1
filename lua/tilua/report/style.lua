-- Style sheets. The first series colours are chosen so that colour-blind readers can tell them apart.
local LIGHT = "--ink: #1b2129; --soft: #5d6875; --line: #e2e6eb; --page: #f6f7f9; --card: #fff; --bad: #b3261e;"
local DARK = "--ink: #e6e9ed; --soft: #9aa5b1; --line: #2f3741; --page: #12161b; --card: #1a2027; --bad: #ff8a80;"

local CHARTS = [[
.c0 { color: #1379bd; } .c1 { color: #e69f00; } .c2 { color: #009e73; } .c3 { color: #cc79a7; } .c4 { color: #d55e00; }
.c5 { color: #56b4e9; } .c6 { color: #7a5cc7; } .c7 { color: #8a8f98; } .c8 { color: #a3a80f; } .c9 { color: #96603a; }
.c10 { color: #c2185b; } .c11 { color: #0b6e75; }
text { fill: var(--soft); }
.title, .value { fill: var(--ink); } .middle { text-anchor: middle; } .end { text-anchor: end; }
.on-dark { fill: #fff; } .on-light { fill: #1b2129; } .on-dark, .on-light { pointer-events: none; }
.grid { stroke: var(--line); } .ground { fill: var(--line); opacity: .5; }
.axis, .rule { fill: none; stroke: var(--soft); } .roof, .spread { stroke: var(--ink); stroke-width: 1.5; }
.curve, .whisker { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round; }
.band { fill: currentColor; opacity: .15; } .bar, .dot { fill: currentColor; }
.dot { stroke: var(--card); stroke-width: .5; } .hollow { fill: var(--card); stroke: currentColor; stroke-width: 1.6; }
]]

local PAGE = [[
* { box-sizing: border-box; }
body { margin: 0 auto; max-width: 1180px; padding: 16px 24px 64px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
header { font-size: 34px; font-weight: bold; margin-top: 24px; }
h1 { font-size: 28px; margin: 24px 0 2px; }
h2 { font-size: 18px; margin: 32px 0 2px; }
p { margin: 2px 0 10px; color: var(--soft); }
a { color: inherit; margin-right: 16px; }
section + section { margin-top: 48px; border-top: 2px solid var(--line); }
.warning { border-left: 4px solid #e69f00; padding: 8px 12px; background: var(--card); color: var(--ink); }
.facts { display: flex; flex-wrap: wrap; gap: 10px; margin: 14px 0; }
.facts div, figure, .table { background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
.facts div { padding: 8px 14px; color: var(--soft); font-size: 13px; }
.facts b { display: block; color: var(--ink); font-size: 21px; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 16px; margin-bottom: 8px; font-size: 14px; }
.legend svg { display: inline; width: auto; margin-right: 6px; vertical-align: -2px; }
.panels { display: grid; gap: 12px; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); }
.panels.small { grid-template-columns: repeat(auto-fill, minmax(200px, 1fr)); }
.panels.sized { display: flex; flex-wrap: wrap; } .sized svg { width: auto; max-width: 100%; }
figure { margin: 0; padding: 10px 12px; break-inside: avoid; }
figcaption { font-size: 13px; font-weight: 600; margin-bottom: 4px; }
figure p { font-size: 12px; margin: 6px 0 0; }
svg { display: block; width: 100%; height: auto; font-size: 11.5px; }
svg.layout { max-height: 220px; shape-rendering: crispEdges; }
.table { overflow: auto; max-height: 80vh; }
table { border-collapse: collapse; width: 100%; font-size: 13.5px; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 12px; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--line); }
th { position: sticky; top: 0; background: var(--card); }
.failed { color: var(--bad); }
]]

local IMAGE = [[
svg { font: 11.5px Helvetica, Arial, sans-serif; }
.card { fill: var(--card); } .heading { font-size: 15px; } .heading, .caption { font-weight: bold; fill: var(--ink); }
]]

local THEMES = (":root { %s }\n@media (prefers-color-scheme: dark) { :root { %s } }\n"):format(LIGHT, DARK)

return {
  page = THEMES .. CHARTS .. PAGE,
  -- An image cannot know the theme of the page around it, and not every viewer reads CSS variables.
  image = (CHARTS .. IMAGE):gsub("var%(%-%-(%a+)%)", function(name) return LIGHT:match(name .. ": (#%x+)") end),
}

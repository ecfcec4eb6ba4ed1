-- Runs every row of the scoreboard, checked, and prints its figure beside its bar. Exits 1 if a bar is missed.
--   rows=host,DSD      only these groups, and the rows whose names contain one of these
--   tune=0             use the configs that are cached, or the heuristic's; otherwise seconds of tuning for each op
-- The bars are for an H100. With --quick or on the CPU the rows are small, and are checked but not judged.
local T = require "tilua"

local GROUPS = {
  "baseline", "gemm", "models", "softmax", "sparse", "attention", "fp8", "row_kernels", "whole_layers", "seeing",
  "host",
}
local UNTUNED_MOST = 1.05 -- the heuristic's time over the tuned one

local wanted, tune_seconds = T.arg("rows", { "" }), T.arg("tune", 1)
local quick = T.flags.quick or T.device() == "cpu"

---A row has a `case` that gives the functions to time, a `measure` of its own, or the rows that it is the `mean_of`.
---@class Row
---@field name string
---@field ratio? number the bar: the peer's time over ours is at least this
---@field us? number the bar: our time is at most this
---@field most? number the bar of a measure, in `unit`
---@field least? number the bar of a measure of which more is better
---@field unit? string
---@field as_it_comes? boolean nothing is tuned
---@field untuned_only? boolean nor does ours take a config from the tuning cache
---@field case? fun(quick: boolean): { ours: function, peer: function? }
---@field measure? fun(quick: boolean): number?
---@field mean_of? Row[]
---@field figure? number
---@field times? table
---@field untuned? number
---@field failure? string

---@return Row[]
local function chosen_rows()
  local folder, rows = debug.getinfo(1, "S").source:match "^@(.*)%.lua$", {}
  for _, group in ipairs(GROUPS) do
    for _, row in ipairs(dofile(("%s/%s.lua"):format(folder, group))) do
      for _, part in ipairs(wanted) do
        if row ~= rows[#rows] and (part == group or row.name:find(part, 1, true)) then rows[#rows + 1] = row end
      end
    end
  end
  return rows
end

---@param row Row
local function run_case(row)
  local variants = row.case(quick)
  local ours = variants.ours
  local function untuned() return T.with({ config = "heuristic" }, ours) end
  if row.untuned_only then variants.ours = untuned end
  local tunes = not (quick or row.as_it_comes or row.untuned_only) and tune_seconds > 0
  if tunes then
    for _, fn in pairs(variants) do T.tune(fn, { seconds = tune_seconds }) end
  end
  T.assert_check(variants.ours)
  if quick then return end
  variants.untuned = tunes and untuned or nil
  local times = T.bench(variants, { samples = 11 })
  row.times, row.untuned = times, times.untuned and times.untuned.us / times.ours.us
  row.figure = row.ratio and times.peer.us / times.ours.us or times.ours.us
end

---@param row Row
local function run(row)
  if row.case then return run_case(row) end
  if row.measure then
    row.figure = row.measure(quick)
    return
  end
  local logs = 0
  for _, other in ipairs(row.mean_of) do
    if not other.figure then return end
    logs = logs + math.log(other.figure)
  end
  row.figure = math.exp(logs / #row.mean_of)
end

---@param row Row
local function record(row)
  for _, variant in ipairs { "ours", "peer" } do
    local timing = row.times and row.times[variant]
    if timing or row.failure and variant == "ours" then
      T.record { experiment = "scoreboard", params = { row = row.name }, variant = variant, ok = not row.failure,
        baseline = row.ratio and "peer", timing = timing, error = row.failure }
    end
  end
end

---@param row Row
---@return string? verdict nil if the row has no figure to judge
local function verdict_of(row)
  if row.failure then return "FAILED" end
  if quick or not row.figure then return nil end
  local met = row.figure >= (row.ratio or row.least or -math.huge) and row.figure <= (row.us or row.most or math.huge)
  return not met and "MISSED" or (row.untuned or 1) > UNTUNED_MOST and "MISSED untuned" or "met"
end

---@param row Row
---@return table
local function cells_of(row)
  local times, unit = row.times or {}, row.unit == "x" and "x" or " " .. (row.unit or "us")
  local figure = row.figure and (row.ratio and "%.3fx" or "%.4g%s"):format(row.figure, unit)
  local bar = row.ratio and (">= %.3gx"):format(row.ratio)
    or (row.least and ">= %g" or "<= %g"):format(row.least or row.us or row.most) .. unit
  return { row.name, times.ours and times.ours.us, times.peer and times.peer.us, figure, bar,
    row.untuned and ("%+.1f%%"):format(100 * (row.untuned - 1)), verdict_of(row) or row.case and "checked" or "" }
end

local lines, met, judged = {}, 0, 0
for _, row in ipairs(chosen_rows()) do
  local ran, problem = pcall(run, row)
  row.failure = not ran and tostring(problem) or nil
  record(row)
  lines[#lines + 1] = cells_of(row)
  local figure = lines[#lines][4]
  io.stderr:write(row.name, ": ", figure and figure .. ", " or "", row.failure or verdict_of(row) or "not judged", "\n")
  met, judged = met + (verdict_of(row) == "met" and 1 or 0), judged + (verdict_of(row) and 1 or 0)
  collectgarbage()
end
if #lines == 0 then error(("no row's name contains %s"):format(table.concat(wanted, " or ")), 0) end

print(T.grid({ "row", "ours us", "peer us", "figure", "bar", "untuned", "" }, lines))
if quick then print(("Small sizes on the %s: checked, but not judged."):format(T.device():upper())) end
print(("%d of %d bars met"):format(met, judged))
os.exit(met == judged and 0 or 1)

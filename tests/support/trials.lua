-- Seeded trials of an op against an oracle. TILUA_TEST_CASES sets how many of each kind are drawn.
local T = require "tilua"
local test = require "tilua.test"
local arrays = require "tests.support.arrays"

local trials = { on_cpu = T.device() == "cpu" }

local CASES = tonumber(os.getenv "TILUA_TEST_CASES") or test.small and 30 or 150

-- On a GPU the oracle only catches gross faults, and T.check the rest.
local GPU_NOISE, ORACLE_ELEMENTS = 1e-2, 2 ^ 14

function trials.each(body)
  for seed = 1, CASES do
    math.randomseed(seed)
    T.seed(seed)
    body("seed " .. seed)
  end
end

---Holds a call's results to those of the oracle, which runs first since the call may work in place. If there is a
---`draw_config`, a call on the GPU mostly gets a legal config from it in `o`.
function trials.hold(label, call, oracle, elements, o, draw_config)
  local wanted = (trials.on_cpu or elements <= ORACLE_ELEMENTS) and oracle()
  local configured = draw_config and not trials.on_cpu and math.random(3) > 1
  while configured do
    o.config = draw_config()
    local ran, problem = pcall(T.explain, call)
    if ran then break end
    assert(problem:find "the config is illegal", problem)
  end
  local verdict = T.check(call)
  test.ok(verdict, not verdict.ok and label .. "\n" .. tostring(T.explain(call)) or nil)
  local got = { call() }
  test.ok(not (o and o.out) or rawequal(got[1], o.out), label .. ": out is returned")
  if not wanted then return end
  test.equal(#got, #wanted, label .. ": the number of results")
  for i, want in ipairs(wanted) do
    test.equal(arrays.difference(got[i], want, trials.on_cpu and 1e-9 or GPU_NOISE), nil, label .. ", result " .. i)
  end
end

return trials

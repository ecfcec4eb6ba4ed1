-- T.tune and T.configs, for any op that lists its configs. A quick round ranks them all; the best that pass the check
-- then race the heuristic's choice, and the winner is cached.
local config_text = require "tilua.base.config_text"
local dispatch = require "tilua.ops.dispatch"
local errors = require "tilua.base.errors"
local foresight = require "tilua.modes.foresight"
local guard = require "tilua.modes.check.guard"
local journal = require "tilua.modes.memory.journal"
local judge = require "tilua.modes.check.judge"
local native = require "tilua.base.native"
local options = require "tilua.base.options"
local race = require "tilua.modes.bench.race"
local stopwatch = require "tilua.modes.bench.stopwatch"
local timing = require "tilua.modes.bench.timing"
local tuned = require "tilua.ops.tuned"

local HEAT_US, HEAT_REST_MS = 400, 3 -- the length of a sample in the quick round, and the rest before it
local HEAT_SECONDS = 2 -- after which the quick round tries no more configs, unless the user gives another limit
local FINAL_US, FINAL_SAMPLES, FINALISTS = 1000, 7, 4
local MARGIN = 1.003 -- how much faster than the heuristic's choice another must be to displace it

---@class Candidate
---@field choice Choice
---@field us? number
---@field rejected? string why it may not win

---@class Tuning
---@field op string
---@field backend string
---@field key string
---@field config table the winner
---@field cached boolean whether it was known already, in which case nothing was timed
---@field us? number
---@field heuristic_us? number
---@field tried? integer
---@field rejected { config: table, reason: string }[]

local Tunings = { __name = "list of tunings" }
local Configs = { __name = "list of configs" }

local tune = {}

---The op's configs that its own rules accept, each made whole, without repeats.
---@param call Call
---@param backend string
---@return table[]
local function legal_configs(call, backend)
  local configs, seen = {}, {}
  for _, listed in ipairs(call.op.configs and call.op.configs(call, backend) or {}) do
    local config = dispatch.try_config(call, backend, listed)
    if config and not seen[config_text(config)] then configs[#configs + 1], seen[config_text(config)] = config, true end
  end
  return configs
end

---@param call Call
---@param heuristic Choice
---@return Candidate[] the heuristic's first
local function candidates_for(call, heuristic)
  local candidates, first = { { choice = heuristic } }, config_text(heuristic.config)
  for _, config in ipairs(legal_configs(call, heuristic.backend)) do
    if config_text(config) ~= first then
      candidates[#candidates + 1] = { choice = { backend = heuristic.backend, config = config } }
    end
  end
  return candidates
end

---@param call Call
---@param choice Choice
---@param timer Stopwatch
---@param replays integer
---@return number us
local function one_sample(call, choice, timer, replays)
  local sampler = timer:sampler({ { call = call, choice = choice } }, replays)
  if call.device == "gpu" then native.C.tl_sleep(HEAT_REST_MS / 1e3) end
  return sampler()
end

---@param call Call
---@param candidate Candidate
---@param problem any
local function blame(call, candidate, problem)
  if native.interrupted() then error(problem, 0) end
  errors.raise("tune: %s failed under the config %s: %s", call.op.name, config_text(candidate.choice.config),
    tostring(problem))
end

---Runs fn(...) for a candidate, whose config an error then names.
---@param call Call
---@param candidate Candidate
---@param fn function
---@param ... any
---@return any result
local function on_behalf(call, candidate, fn, ...)
  local ran, result = pcall(fn, ...)
  if not ran then blame(call, candidate, result) end
  return result
end

---Rejects a candidate that raised. A fault ends the search instead, since nothing runs on the GPU after one.
---@param call Call
---@param candidate Candidate
---@param problem any
local function reject(call, candidate, problem)
  if native.interrupted() or native.C.tl_gpu_synchronize(native.gpu) ~= 0 then blame(call, candidate, problem) end
  candidate.rejected = tostring(problem)
end

---Gives each candidate a rough time, and drops those that are left when time runs out. One that this card cannot launch
---is rejected.
---@param call Call on scratch outputs
---@param candidates Candidate[]
---@param timer Stopwatch
---@param seconds number
local function run_heats(call, candidates, timer, seconds)
  local first = { { call = call, choice = candidates[1].choice } }
  local replays = on_behalf(call, candidates[1], timer.calibrate, timer, first, HEAT_US)
  local deadline = native.C.tl_seconds() + seconds -- only now, since the first launch may have compiled a map
  for i, candidate in ipairs(candidates) do
    local launched, outcome = pcall(one_sample, call, candidate.choice, timer, replays)
    if launched then candidate.us = outcome else reject(call, candidate, outcome) end
    timer:reset()
    native.check(native.C.tl_interrupt_poll(), "tune")
    if native.C.tl_seconds() > deadline then
      for late = #candidates, i + 1, -1 do candidates[late] = nil end
    end
  end
end

---The heuristic's choice and the fastest others, of those that give the right result.
---@param call Call
---@param candidates Candidate[]
---@return Candidate[]
local function choose_finalists(call, candidates)
  local ranked, finalists = { unpack(candidates, 2) }, {}
  local expected = judge.expectations(call, candidates[1].choice.backend)
  table.sort(ranked, function(a, b) return (a.us or math.huge) < (b.us or math.huge) end)
  table.insert(ranked, 1, candidates[1])
  for _, candidate in ipairs(ranked) do
    if #finalists == FINALISTS then break end
    if not candidate.rejected then
      local ran, outcome = pcall(judge.choice, call, candidate.choice, expected, false)
      if ran then candidate.rejected = outcome.reason else reject(call, candidate, outcome) end
    end
    if not candidate.rejected then finalists[#finalists + 1] = candidate end
  end
  judge.discard(expected)
  if #finalists == 0 then
    errors.raise("tune: no config gives the right result; under %s: %s", config_text(candidates[1].choice.config),
      candidates[1].rejected)
  end
  return finalists
end

---@param call Call on scratch outputs
---@param finalists Candidate[] the first is the favourite
---@param timer Stopwatch
---@return Candidate winner
local function run_final(call, finalists, timer)
  local first, samplers = { { call = call, choice = finalists[1].choice } }, {}
  local replays = on_behalf(call, finalists[1], timer.calibrate, timer, first, FINAL_US)
  for i, finalist in ipairs(finalists) do
    local jobs = { { call = call, choice = finalist.choice } }
    local sampler = on_behalf(call, finalist, timer.sampler, timer, jobs, replays)
    samplers[i] = function() return on_behalf(call, finalist, sampler) end
  end
  local best = finalists[1]
  for i, series in ipairs(race.run(samplers, call.device, { samples = FINAL_SAMPLES })) do
    finalists[i].us = timing.median(series.samples)
    if finalists[i].us < best.us then best = finalists[i] end
  end
  return best.us * MARGIN < finalists[1].us and best or finalists[1]
end

---@param call Call
---@param tuning Tuning to fill in
---@param seconds number for the quick round
local function search(call, tuning, seconds)
  local heuristic = { backend = tuning.backend, config = (call.op.configure(call, tuning.backend, nil)) }
  local candidates, scratch = candidates_for(call, heuristic), guard.twins(call)
  local winner = stopwatch.using("tune", "cold", function(timer)
    run_heats(scratch, candidates, timer, seconds)
    return run_final(scratch, choose_finalists(call, candidates), timer)
  end)
  judge.discard(scratch.outputs)
  tuning.config, tuning.us, tuning.tried = winner.choice.config, winner.us, #candidates
  tuning.heuristic_us = not candidates[1].rejected and candidates[1].us or nil
  for _, candidate in ipairs(candidates) do
    local rejection = candidate.rejected and { config = candidate.choice.config, reason = candidate.rejected }
    tuning.rejected[#tuning.rejected + 1] = rejection
  end
  tuned.store(call, tuning.backend, tuning.config)
end

---@param call Call
---@param choice Choice
---@return boolean
local function tunable(call, choice)
  return choice.config ~= nil and not choice.chosen and call.op.key ~= nil and #legal_configs(call, choice.backend) > 0
end

---@param tuning Tuning
---@return string
local function tuning_text(tuning)
  local lines = { ("%s on %s, %s"):format(tuning.op, tuning.backend, tuning.key), config_text(tuning.config) }
  lines[3] = tuning.cached and "from the cache" or ("%.4g us, the best of %d"):format(tuning.us, tuning.tried)
    .. (tuning.heuristic_us and ("; the heuristic's choice takes %.4g us"):format(tuning.heuristic_us) or "")
  for _, rejection in ipairs(tuning.rejected) do
    lines[#lines + 1] = ("rejected %s: %s"):format(config_text(rejection.config), rejection.reason)
  end
  return table.concat(lines, "\n  ")
end

---@param text_of fun(item: table): string
---@param if_empty string
---@return fun(list: table[]): string
local function list_printer(text_of, if_empty)
  return function(list)
    local lines = {}
    for i, item in ipairs(list) do lines[i] = text_of(item) end
    return #list > 0 and table.concat(lines, "\n") or if_empty
  end
end

Tunings.__tostring = list_printer(tuning_text, "nothing to tune: no op in the function has a choice of configs")
Configs.__tostring = list_printer(config_text, "no configs: this op has none on this backend")

local read_options = options.reader("tune", { "force", "seconds" })

---@param fn function
---@param o? { force: boolean?, seconds: number? } with `force`, problems in the cache are tuned again
---@return Tuning[]
function tune.tune(fn, o)
  dispatch.expect_function("tune", fn)
  o = read_options(o)
  local force = options.typed("tune", "force", o.force, "boolean")
  local seconds = options.number("tune", "seconds", o.seconds, 0, math.huge) or HEAT_SECONDS
  local tunings, seen = {}, {}
  tuned.load()
  journal.run(fn, function(call)
    local choice = dispatch.choose(call)
    local identity = tunable(call, choice) and table.concat({ call.op.name, choice.backend, call.op.key(call) }, " ")
    if identity and not seen[identity] then
      local tuning = { op = call.op.name, backend = choice.backend, key = call.op.key(call), config = choice.config,
        cached = choice.why == "tuned" and not force, rejected = {} }
      if not tuning.cached then search(call, tuning, seconds) end
      seen[identity], tunings[#tunings + 1] = true, tuning
    end
    dispatch.launch(call, dispatch.choose(call))
  end)
  return setmetatable(tunings, Tunings)
end

local read_card = foresight.reader "configs"

---@param fn function that calls one op, besides any that have no configs
---@param o? { card: string? }
---@return table[]
function tune.configs(fn, o)
  dispatch.expect_function("configs", fn)
  local card, names, configs, ran = read_card(o), {}, {}, false
  journal.run(fn, function(call)
    call = foresight.on_card(call, card)
    local choice = dispatch.choose(call)
    if call.op.configs then names[#names + 1], configs = call.op.name, legal_configs(call, choice.backend) end
    ran = true
    foresight.launch(call, choice)
  end)
  if not ran or #names > 1 then
    local called = ran and table.concat(names, ", ") or "none"
    errors.raise("configs: the function must call one op, and it called %s", called)
  end
  return setmetatable(configs, Configs)
end

return tune

-- Timing many configs of many products, and reading the timings back. It takes one short sample of each, unchecked: the
-- figures are for fitting, not for quoting.
local T = require "tilua"
local config_text = require "tilua.base.config_text"
local dispatch = require "tilua.ops.dispatch"
local ffi = require "ffi"
local json = require "tilua.base.json"
local native = require "tilua.base.native"
local problems = require "cost_model.problems"
local shallow_copy = require "tilua.base.shallow_copy"
local stopwatch = require "tilua.modes.bench.stopwatch"

local C = native.C

local FAVOURED, OTHERS, NEIGHBOURS = 22, 10, 24 -- configs of each product
local SAMPLE_US, REST_SECONDS = 400, 0.002

local timings = {}

---The one call that fn makes, which is not launched.
---@param fn function
---@return EngineCall
local function call_of(fn)
  local caught
  dispatch.under(function(call) caught = call end, fn)
  return caught
end

---The model's favourites, some that it ranks lower, and the favourites' neighbours in width, split and cluster. It does
---not choose the swizzle and the scheduler, so those are left open.
---@param call EngineCall
---@param backend string
---@return table[]
local function configs_to_try(call, backend)
  local listed, configs, seen = call.op.configs(call, backend), {}, {}
  local function add(like, changes)
    local config = shallow_copy(like)
    config.swizzle, config.scheduler = nil, nil
    for name, value in pairs(changes or {}) do config[name] = value end
    config = dispatch.try_config(call, backend, config)
    if config and not seen[config_text(config)] then configs[#configs + 1], seen[config_text(config)] = config, true end
  end
  for _, config in ipairs(listed) do
    if #configs < FAVOURED then add(config) end
  end
  for _ = 1, OTHERS do add(listed[math.ceil(#listed * (0.2 + 0.6 * math.random() ^ 2))]) end
  for i = 1, NEIGHBOURS do
    local like, step = configs[math.random(math.min(#configs, FAVOURED))], 2 * math.random(0, 1) - 1
    local tile_n, wide = like.tile_n + step * 8 * math.random(4), math.random(2)
    local changes = { { tile_n = tile_n }, { split_k = like.split_k + step }, { cluster_m = 1, cluster_n = 1 },
      { tile_n = 64 * math.ceil(tile_n / 64 - 0.5), cluster_m = 1, cluster_n = 1 },
      { cluster_m = wide, cluster_n = 3 - wide } }
    add(like, changes[i % #changes + 1])
  end
  return configs
end

---@param call EngineCall
---@param backend string
---@param configs table[] each gains its `us`
function timings.time(call, backend, configs)
  stopwatch.using("cost_model", "cold", function(timer)
    local function jobs(config) return { { call = call, choice = { backend = backend, config = config } } } end
    local replays = math.min(timer:calibrate(jobs(configs[1]), SAMPLE_US), 32)
    for _, config in ipairs(configs) do
      local sampler = timer:sampler(jobs(config), replays)
      C.tl_sleep(REST_SECONDS)
      config.us = sampler()
      timer:reset()
    end
  end)
end

---Appends a line for each product.
---@param list Problem[]
---@param path string
function timings.measure(list, path)
  local file = assert(io.open(path, "a"))
  for _, problem in ipairs(list) do
    local call = call_of(problems.product(problem, T.randn))
    local backend = call.op.backend(call)
    local configs = configs_to_try(call, backend)
    timings.time(call, backend, configs)
    assert(file:write(json.encode { problem = problem, backend = backend, configs = configs }, "\n"))
    assert(file:flush())
    collectgarbage()
  end
  file:close()
end

---@class Measured
---@field problem Problem
---@field traits any as the model takes them
---@field configs any[] of tl_choice
---@field us number[]

---@param line string
---@return Measured
local function measured_in(line)
  local row, card = assert(json.decode(line)), C.tl_card_named("cost_model", "H100")
  local call, backend = call_of(problems.product(row.problem, T.empty)), "TL_" .. row.backend:upper()
  local measured = { problem = row.problem, traits = ffi.new "tl_traits", configs = {}, us = {} }
  native.insist(C.tl_gemm_traits_of(call.c, card, backend, measured.traits))
  for i, config in ipairs(row.configs) do
    measured.us[i], measured.configs[i], config.us = config.us, ffi.new "tl_choice", nil
    native.insist(C.tl_choose(native.context, call.c, card, backend, config_text(config), measured.configs[i]))
  end
  native.keep(call)
  return measured
end

---@param path string
---@return Measured[]
function timings.read(path)
  local list = {}
  for line in io.lines(path) do
    list[#list + 1] = measured_in(line)
    collectgarbage()
  end
  return list
end

return timings

-- The choice of softmax configs, on described cards, so that no GPU is needed.
local config = require "tilua.softmax.config"
local test = require "tilua.test"
local tiles = require "tilua.softmax.tiles"

local HOPPER = { sms = 132, most_shared_kib = 226, most_cluster = 16 }
local CARDS = { HOPPER, { sms = 108, most_shared_kib = 162, most_cluster = 1 },
  { sms = 46, most_shared_kib = 98, most_cluster = 1 } }

-- `kind` is "forward", "scored" or "backward", and `length` the elements in 16 bytes.
local function work(card, rows, columns, kind, length)
  length = length or 8
  return setmetatable({
    rows = rows, columns = columns, vectors = math.max(math.ceil(columns / length), 1), length = length,
    alignment = length, scored = kind == "scored", backward = kind == "backward", tileable = kind ~= "scored",
    held_bytes = kind == "backward" and 32 or kind == "scored" and 4 * length or 16,
  }, { __index = card })
end

local function rule(w, wanted) return config.broken_rule(w, config.complete(w, wanted)) end

test("the heuristic is legal for every width, on every card", function()
  local columns = 0
  while columns < 2 ^ 33 do
    for _, card in ipairs(CARDS) do
      for _, kind in ipairs { "forward", "scored", "backward" } do
        for _, length in ipairs { 4, 8 } do
          for _, rows in ipairs { 1, 10000 } do
            test.equal(rule(work(card, rows, columns, kind, length), {}), nil, ("%s %.0f"):format(kind, columns))
          end
        end
      end
    end
    columns = columns < 1100 and columns + 1 or math.floor(columns * 1.1)
  end
end)

test("what is asked for is kept", function()
  local w = work(HOPPER, 1000, 100000)
  for _, wanted in ipairs { { threads_per_row = 8 }, { cluster = 2 }, { split = 3 }, { block_threads = 64 },
    { algorithm = "two_pass", threads_per_row = 1024, cluster = 16 }, { shared_kib = 20 } } do
    local whole = {}
    for name, value in pairs(wanted) do whole[name] = value end
    test.equal(rule(w, whole), nil)
    for name, value in pairs(wanted) do test.equal(whole[name], value, name) end
  end
end)

test("a cluster holds a row of 262144, and a few wider rows still fill the card", function()
  local c = config.complete(work(HOPPER, 1024, 262144, "forward", 4), {})
  test.ok(c.split == 1 and c.cluster * c.shared_kib >= 1024)
  for _, card in ipairs(CARDS) do
    c = config.complete(work(card, 2, 2 ^ 22), {})
    test.ok(2 * c.split * c.cluster >= card.sms)
  end
end)

test("a tile fits, ends on a whole vector, and gives every warp whole rounds", function()
  for columns = 1, 1024 do
    local w = work(HOPPER, 1000, columns)
    local c = config.complete(w, { algorithm = "tiled" })
    local rows, in_a_pattern = tiles.rows(w, c), 32 / c.threads_per_row * tiles.spacing(w, c.threads_per_row)
    test.ok(rows > 0 and 2 * rows * columns <= 1024 * c.shared_kib, columns .. " wide")
    test.equal({ rows * columns % 8, rows % in_a_pattern }, { 0, 0 }, columns .. " wide")
  end
end)

test("an illegal config is refused with its rule", function()
  local wide, narrow = work(HOPPER, 8, 2 ^ 20), work(HOPPER, 8, 100)
  local sparse = setmetatable({ layout = {}, most_cluster = 1 }, { __index = narrow })
  for _, case in ipairs {
    { wide, { threads_per_row = 256, block_threads = 128 }, "more than block_threads" },
    { wide, { cluster = 2, split = 2 }, "one of them must be 1" },
    { wide, { cluster = 2, threads_per_row = 16 }, "must equal block_threads" },
    { wide, { shared_kib = 227 }, "to 226" },
    { wide, { block_threads = 1024, shared_kib = 15 }, "can be 16 to" },
    { wide, { threads_per_row = 1, split = 1 }, "raise threads_per_row, cluster or split" },
    { work(CARDS[2], 8, 100), { cluster = 2 }, "the most on this backend and card is 1" },
    { work(HOPPER, 8, 100, "scored"), { block_threads = 1024 }, "a block can have 512 threads" },
    { sparse, { cluster = 2 }, "a sparse row stays in one block" },
    { work(HOPPER, 8, 100, "scored"), { algorithm = "tiled" }, "no bias or mask" },
    { narrow, { algorithm = "tiled", split = 2 }, "stays in one warp" },
    { narrow, { algorithm = "tiled", threads_per_row = 2 }, "at most 32 elements" },
    { narrow, { algorithm = "tiled", threads_per_row = 4, shared_kib = 1 }, "can be 2 to" },
  } do
    local broken = rule(case[1], case[2]) or "none"
    test.ok(broken:find(case[3], 1, true), broken)
  end
end)

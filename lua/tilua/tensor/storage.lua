-- The memory that a tensor and its views share. Lua's collector sees only a small handle, so this module counts the
-- bytes behind the handles and runs the collector itself.
local ffi = require "ffi"
local device = require "tilua.tensor.device"
local errors = require "tilua.base.errors"
local native = require "tilua.base.native"
local owners = require "tilua.tensor.owners" --[[@as table<integer, Storage>]]
local scoped = require "tilua.base.scoped"

local C = native.C

---It is C data, which costs the collector less than a table and a handle would.
---@class Storage
---@field held any the tl_holding
---@field bytes integer
---@field version integer rises with every write
---@field from_list boolean T.tensor made it
---@field serial integer rises with every allocation
---@field users integer the tensors made on it and not freed
---@field pins integer
---@field unseen boolean it holds positions that an op has made, which the host does not read back

---@type fun(): Storage
local Storage = ffi.typeof [[struct {
  tl_holding held;
  double bytes, version, serial, users, pins;
  bool from_list, unseen;
}]] --[[@as any]]

local storage = {}

---What checking and timing may watch.
---@class StorageHooks
---@field allocated? fun(s: Storage) sees every new storage
---@field empty? fun(t: Tensor) sees what T.empty returns
---@field transfer? fun(op: string, direction: "read"|"write") runs before the host touches a user's tensor
---@field blind? boolean tensors may change before the ops run again, so no op may go by their values

local hooks, watch = scoped()

---@type StorageHooks
storage.hooks = hooks

---Runs fn(...) with some of the hooks replaced.
---@type fun(hooks: StorageHooks, fn: function, ...): ...
storage.watch = watch

local serial = 0
local least_allowance = 256 * 2 ^ 20
local allowance = least_allowance -- the bytes that may be allocated before the next collection

---@param where Device
---@return integer
local function live_bytes(where) return tonumber(C.tl_live_bytes(device.code[where])) --[[@as integer]] end

---@param where Device
---@return integer
local function capacity_bytes(where) return tonumber(C.tl_capacity_bytes(device.code[where])) --[[@as integer]] end

---A collection costs as much as many launches, so a large card lets more garbage gather between two.
local function collect()
  collectgarbage()
  least_allowance = math.max(least_allowance, capacity_bytes "gpu" / C.TL_GARBAGE_SHARE)
  allowance = math.max(least_allowance, (live_bytes "cpu" + live_bytes "gpu") / 2)
end

---@param bytes number
---@return string
function storage.format_bytes(bytes)
  local units, unit = { "KiB", "MiB", "GiB", "TiB", "PiB" }, 0
  while bytes >= 1024 and unit < #units do bytes, unit = bytes / 1024, unit + 1 end
  return unit == 0 and ("%d bytes"):format(bytes) or ("%.4g %s"):format(bytes, units[unit])
end

---@param s Storage
---@param where Device
---@param bytes integer
---@return boolean
local function try_allocate(s, where, bytes)
  local line = C.tl_ledger_open()
  owners[line] = s
  native.check(C.tl_ledger_fill(s.held, line, device.code[where], math.min(bytes, 2 ^ 62)), "tensor")
  return s.held.data ~= nil
end

---The last resort. A second collection frees what the first one's finalizers let go.
---@param s Storage
---@param where Device
---@param bytes integer
local function allocate_after_reclaiming(s, where, bytes)
  collect()
  collect()
  C.tl_release_spare_buffers()
  if where == "gpu" then native.check(C.tl_gpu_pool_trim(native.gpu), "tensor") end
  if try_allocate(s, where, bytes) then return end
  local show, capacity = storage.format_bytes, capacity_bytes(where)
  errors.raise("out of memory on the %s: a tensor needs %s, and live tensors hold %s of its %s", where:upper(),
    show(bytes), show(live_bytes(where)), show(capacity))
end

---Uninitialised memory, with one user.
---@param bytes integer
---@param where Device
---@return Storage
function storage.allocate(bytes, where)
  if allowance <= 0 then collect() end
  local s = Storage()
  if not try_allocate(s, where, bytes) then allocate_after_reclaiming(s, where, bytes) end
  allowance, serial = allowance - bytes, serial + 1
  s.bytes, s.serial, s.users = bytes, serial, 1
  if hooks.allocated then hooks.allocated(s) end
  return s
end

---Memory that someone else owns. It is never released, and is newer than any journal, since none could put it back.
---@param address number
---@return Storage
function storage.foreign(address)
  local s = Storage()
  s.held.data, s.serial, s.users = ffi.cast("char*", address), math.huge, 1
  return s
end

---What a freed tensor has in the place of its storage.
---@param s Storage
---@return Storage
function storage.gone(s)
  local gone = Storage()
  gone.version, gone.serial = s.version + 1, s.serial
  return gone
end

---The first byte. A script's finalizer may free a tensor in the middle of an op.
---@param s Storage
---@return ffi.cdata*
function storage.data(s)
  local data = s.held.data
  if data == nil then errors.raise "a tensor's memory has been released while an op was using it" end
  return data --[[@as ffi.cdata*]]
end

---The serial of the latest allocation.
---@return integer
function storage.serial() return serial end

---One user lets go, and the last releases the memory at once. A view that is dropped without being freed never lets
---go, and leaves the memory to the collector.
---@param s Storage
function storage.leave(s)
  s.users = s.users - 1
  if s.users > 0 then return end
  C.tl_ledger_close(s.held)
  allowance = math.min(allowance + s.bytes, math.max(allowance, least_allowance))
end

---@type table<Storage, { [1]: function, [2]: any }[]>
local on_unpin = {}

---Keeps `free` from taking effect until the matching unpin, for recorded launches that still use the memory.
---@param s Storage
function storage.pin(s) s.pins = s.pins + 1 end

---@param s Storage
function storage.unpin(s)
  s.pins = s.pins - 1
  local actions = on_unpin[s]
  if s.pins > 0 or not actions then return end
  on_unpin[s] = nil
  for _, action in ipairs(actions) do action[1](action[2]) end
end

---Runs action(subject) now, or after the last unpin.
---@param s Storage
---@param action function
---@param subject any
function storage.when_unpinned(s, action, subject)
  if s.pins == 0 then return action(subject) end
  on_unpin[s] = on_unpin[s] or {}
  table.insert(on_unpin[s], { action, subject })
end

---T.memory: the bytes in use on the default device, after a collection.
---@return { live: integer, capacity: integer, used: integer?, reserved: integer?, peak: integer? }
function storage.memory()
  collect()
  local where = device.default()
  local report = { live = live_bytes(where), capacity = capacity_bytes(where) }
  if where == "gpu" then
    local pool = ffi.new "tl_pool_usage" --[[@as any]]
    C.tl_release_spare_buffers()
    native.check(C.tl_synchronize(native.context), "memory")
    native.check(C.tl_gpu_pool_usage(native.gpu, pool), "memory")
    report.used, report.reserved, report.peak = tonumber(pool.used), tonumber(pool.reserved), tonumber(pool.peak)
  end
  return report
end

return storage

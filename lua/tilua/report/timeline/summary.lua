-- A launch's tracks added up by role, and the table that a timeline prints as.
local grid = require "tilua.base.grid"

---All of one role's spans of one name.
---@class Share
---@field role string
---@field name string
---@field share number of the role's time
---@field us number the mean of one span
---@field count integer

---@class Role
---@field role string
---@field shares table<string, number> by name
---@field spans Share[] the largest first

local summary = {}

local HEADER, LEAST_SHOWN = { "role", "span", "share", "mean us" }, 0.001

---Spans are coloured by their first word, and those that start with "wait" are waits.
---@param name string
---@return string
function summary.kind_of(name) return name:match "^%S*" end

---@param tracks Track[]
---@return Role[] in the order of their warps
local function roles_of(tracks)
  local roles, sums = {}, {}
  for _, track in ipairs(tracks) do
    if not sums[track.role] then
      roles[#roles + 1], sums[track.role] = { role = track.role, shares = {}, spans = {} }, { us = 0, names = {} }
    end
    local sum = sums[track.role]
    sum.us = sum.us + track.us
    for name, total in pairs(track.totals) do
      local so_far = sum.names[name] or { us = 0, count = 0 }
      sum.names[name] = { us = so_far.us + total.us, count = so_far.count + total.count }
    end
  end
  for _, role in ipairs(roles) do
    local sum = sums[role.role]
    for name, total in pairs(sum.names) do
      role.shares[name] = sum.us > 0 and total.us / sum.us or 0
      table.insert(role.spans,
        { role = role.role, name = name, share = role.shares[name], us = total.us / total.count, count = total.count })
    end
    table.sort(role.spans, function(a, b) return a.share > b.share or a.share == b.share and a.name < b.name end)
  end
  return roles
end

---@param role Role
---@param kind string
---@return Share?
local function largest(role, kind)
  for _, span in ipairs(role.spans) do
    if summary.kind_of(span.name) == kind then return span end
  end
end

---A loader that is ahead waits most of the time, at no cost. So if any roles multiply, only their waits count.
---@param roles Role[]
---@return Share?
local function largest_wait(roles)
  local multiplying, most = {}, nil
  for _, role in ipairs(roles) do multiplying[#multiplying + 1] = largest(role, "multiply") and role end
  for _, role in ipairs(multiplying[1] and multiplying or roles) do
    local wait = largest(role, "wait")
    if wait and not (most and most.share >= wait.share) then most = wait end
  end
  return most
end

---@param launch MarkedLaunch
---@return string
function summary.title(launch)
  local blocks = ("%d block%s"):format(launch.blocks, launch.blocks == 1 and "" or "s")
  return ("%s: %s, %s, %s us"):format(launch.op, launch.kernel, blocks, grid.figure(launch.us))
end

---@param launch MarkedLaunch
---@return string
function summary.verdict(launch)
  local wait = launch.largest_wait
  local text = wait and ('The largest wait is "%s": %.1f%% of the time of %s.'):format(wait.name, 100 * wait.share,
    wait.role) or "No span is a wait."
  return text .. (launch.truncated and " There was no room for all the marks." or "")
end

---@param launch MarkedLaunch
---@return string
local function text_of(launch)
  local rows = {}
  for _, role in ipairs(launch.roles) do
    for i, span in ipairs(role.spans) do
      rows[#rows + 1] = span.share >= LEAST_SHOWN
        and { i == 1 and role.role or "", span.name, ("%.1f%%"):format(100 * span.share), ("%.3f"):format(span.us) }
        or nil
    end
  end
  return table.concat({ summary.title(launch),
    grid.format(HEADER, rows), grid.printable(summary.verdict(launch)) }, "\n")
end

---Gives each launch its `roles` and `largest_wait`, and makes the list print.
---@param launches MarkedLaunch[]
---@return MarkedLaunch[]
function summary.add_to(launches)
  for _, launch in ipairs(launches) do
    launch.roles = roles_of(launch.tracks)
    launch.largest_wait = largest_wait(launch.roles)
  end
  return setmetatable(launches, { __name = "timeline", __tostring = function()
    local texts = {}
    for i, launch in ipairs(launches) do texts[i] = text_of(launch) end
    return table.concat(texts, "\n\n")
  end })
end

return summary

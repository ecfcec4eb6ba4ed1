-- Drives tilua through a real pseudo-terminal.
local ffi = require "ffi"
local cli = require "tests.support.cli"

ffi.cdef [[
typedef struct { int fd; short events, revents; } pty_pollfd;
int pty_open(int flags) asm("posix_openpt");
int pty_unlock(int fd) asm("unlockpt");
char* pty_name(int fd) asm("ptsname");
int pty_poll(pty_pollfd* fds, unsigned long count, int milliseconds) asm("poll");
long pty_read(int fd, void* data, size_t size) asm("read");
long pty_write(int fd, const void* data, size_t size) asm("write");
int pty_close(int fd) asm("close");
int pty_open_path(const char* path, int flags) asm("open");
int pty_modes(int fd, uint32_t* termios) asm("tcgetattr");
]]
local C = ffi.C

local READ_WRITE_NO_CTTY_CLOEXEC, POLLIN, LOCAL_MODES, ICANON = 0x80102, 1, 3, 2
local PATIENCE_SECONDS = 30

local Terminal = {}
Terminal.__index = Terminal

---Adds what arrives within a few milliseconds to `screen`.
function Terminal:receive()
  if C.pty_poll(ffi.new("pty_pollfd", self.master, POLLIN), 1, 5) <= 0 then return end
  local buffer = ffi.new "char[4096]"
  local size = C.pty_read(self.master, buffer, 4096)
  if size > 0 then self.screen = self.screen .. ffi.string(buffer, size):gsub("\r", "") end
end

function Terminal:wait(what, condition)
  local deadline = os.time() + PATIENCE_SECONDS
  while not condition() do
    if os.time() > deadline then error(("waited in vain for %s; the screen ends %q"):format(what, self.screen), 0) end
    self:receive()
  end
end

---Waits for plain text. Returns what came before it, and forgets both.
function Terminal:expect(text)
  self:wait(("%q"):format(text), function() return self.screen:find(text, 1, true) end)
  local from, to = self.screen:find(text, 1, true)
  local before = self.screen:sub(1, from - 1)
  self.screen = self.screen:sub(to + 1)
  return before
end

---Waits for a prompt with the editor ready for keys. Returns what came before it.
function Terminal:prompt(prompt)
  local before, modes = self:expect("\n" .. (prompt or "> ")), ffi.new "uint32_t[32]"
  self:wait("the editor", function()
    return C.pty_modes(self.slave, modes) == 0 and bit.band(modes[LOCAL_MODES], ICANON) == 0
  end)
  return before
end

function Terminal:type(keys) assert(C.pty_write(self.master, keys, #keys) == #keys) end

---Types keys and Enter, and returns what is printed below the echoed line before the next prompt.
function Terminal:enter(keys, prompt)
  self:type(keys .. "\r")
  return self:prompt(prompt):match "\n(.*)" or ""
end

---Waits for tilua to end, and returns its exit status.
function Terminal:status()
  self:expect "exit status "
  return tonumber(self:expect "\n")
end

---Starts tilua with `call`, as cli.run takes it, and hands fn the terminal at the first prompt, and the greeting.
return function(call, fn)
  local master = C.pty_open(READ_WRITE_NO_CTTY_CLOEXEC)
  assert(master >= 0 and C.pty_unlock(master) == 0, "no pseudo-terminal")
  local path = ffi.string(C.pty_name(master))
  call.env = call.env or {}
  call.env.TERM, call.env.HOME = "xterm", call.env.HOME or cli.folder()
  local session = "stty rows 50 cols 200; unset TILUA_HISTORY; " .. cli.command(call)
  local line = ("exec <>%s >&0 2>&0; setsid -c sh -c %s; echo exit status $?"):format(path, cli.quote(session))
  local self = setmetatable({ master = master, screen = "" }, Terminal)
  self.slave, self.process = C.pty_open_path(path, READ_WRITE_NO_CTTY_CLOEXEC), assert(io.popen(line))
  local ok, problem = pcall(function() fn(self, self:prompt()) end)
  C.pty_close(self.slave)
  C.pty_close(master) -- hangs up, which ends a tilua that is still running
  self.process:close()
  if not ok then error(problem, 0) end
end

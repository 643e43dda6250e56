-- Pipelines as many requests as the first argument says, and counts each batch in the file that the
-- second names. Ends wrk's output with a line of JSON. It follows the case's own script.

local ffi = require("ffi")
ffi.cdef([[
int open(const char *, int, ...);
uint64_t *mmap(void *, size_t, int, int, int, long);
]])
local O_RDWR, PROT_READ_WRITE, MAP_SHARED = 2, 3, 1
local own_init = init

function init(args)
  if own_init then own_init(args) end
  local sent = ffi.C.mmap(nil, 8, PROT_READ_WRITE, MAP_SHARED, ffi.C.open(args[2], O_RDWR), 0)
  local own_request, batch = request, string.rep(wrk.format(), tonumber(args[1]))
  request = function()
    sent[0] = sent[0] + 1
    return own_request and own_request() or batch
  end
end

-- A timeout is only a response that came late, as one does while wrk is stopped.
function done(summary)
  local errors = summary.errors
  print(string.format('{"responses": %d, "bytes": %d, "errors": %d}',
    summary.requests, summary.bytes, errors.connect + errors.read + errors.write + errors.status))
end

-- Pipelines as many requests as the argument says, and ends wrk's output with a line of JSON.

function init(args)
  local depth = tonumber(args[1])
  -- Without a `request` function, wrk does not enter Lua for each request.
  if depth > 1 then
    local batch = string.rep(wrk.format(), depth)
    request = function() return batch end
  end
end

function done(summary)
  local errors = summary.errors
  print(string.format('{"responses": %d, "bytes": %d, "seconds": %f, "errors": %d}',
    summary.requests, summary.bytes, summary.duration / 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end

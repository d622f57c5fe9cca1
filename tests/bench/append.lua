-- For wrk: posts 256-byte payloads to the streams under the URL's path, in turn.
local STREAMS, REQUESTS = 1000, 8000
local requests, sent = {}, 0

function init()
  for number = 1, REQUESTS do
    local bytes = {}
    for index = 1, 256 do bytes[index] = string.char(math.random(0, 255)) end
    local headers = { ["Content-Type"] = "application/octet-stream" }
    requests[number] = wrk.format("POST", wrk.path .. number % STREAMS, headers, table.concat(bytes))
  end
end

function request()
  sent = sent % REQUESTS + 1
  return requests[sent]
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration, failed)
end

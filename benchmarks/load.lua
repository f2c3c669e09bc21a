-- POSTs BODY to PATH_TEMPLATE, with each of KEYS round-robin.
-- In either, {n} becomes the next number from FIRST. In the path it wraps at RUNS.
local path, body = os.getenv("PATH_TEMPLATE"), os.getenv("BODY")
local count, runs = tonumber(os.getenv("FIRST")), tonumber(os.getenv("RUNS"))
local keys = {}
for key in os.getenv("KEYS"):gmatch("%S+") do
  keys[#keys + 1] = "Bearer " .. key
end

function request()
  count = count + 1
  local headers = { ["Content-Type"] = "application/json", ["Authorization"] = keys[1] and keys[count % #keys + 1] }
  return wrk.format("POST", (path:gsub("{n}", count % runs)), headers, (body:gsub("{n}", count)))
end

-- Callers that wait a second after a 503, as Retry-After asks. These hooks slow wrk, so only they have them.
if os.getenv("PATIENT") ~= "" then
  local refused = 0
  function response(status)
    if status == 503 then refused = refused + 1 end
  end
  function delay()
    if refused == 0 then return 0 end
    refused = refused - 1
    return 1000
  end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("RESULT %d %d %f %f %f\n",
    summary.requests - errors.status,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end

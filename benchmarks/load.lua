-- POSTs BODY to PATH_TEMPLATE. In either, {n} becomes the next number, from FIRST, and wrapping at RUNS.
local path, body = os.getenv("PATH_TEMPLATE"), os.getenv("BODY")
local count, runs = tonumber(os.getenv("FIRST")), tonumber(os.getenv("RUNS"))
local headers = { ["Content-Type"] = "application/json", ["Authorization"] = os.getenv("AUTHORIZATION") }

function request()
  count = count + 1
  return wrk.format("POST", (path:gsub("{n}", count % runs)), headers, (body:gsub("{n}", count)))
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("RESULT %d %d %f %f %f\n",
    summary.requests - errors.status,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end

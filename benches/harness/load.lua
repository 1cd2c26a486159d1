-- A wrk script in which clients take turns. Its arguments: a file of requests, then "inspect" to
-- count responses by status. Its last line of output is the tally, as JSON.
-- The file has a line for each client: method, target, body and headers, with a tab after each.

local requests, turn, threads = {}, 0, {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  for line in io.lines(args[1]) do
    local method, target, body, rest = line:match("^(.-)\t(.-)\t(.-)\t(.*)")
    local headers = { ["Accept"] = "*/*", ["User-Agent"] = "load/1.0" }
    for name, value in rest:gmatch("(.-): (.-)\t") do
      headers[name] = value
    end
    table.insert(requests, wrk.format(method, target, headers, body ~= "" and body or nil))
  end
  statuses = {}
  if args[2] == "inspect" then
    response = function(status)
      statuses[status] = (statuses[status] or 0) + 1
    end
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local counts, errors = {}, summary.errors
  for status, count in pairs(threads[1]:get("statuses")) do
    table.insert(counts, string.format('"%d": %d', status, count))
  end
  print(string.format(
    '{"requests": %d, "refused": %d, "socket_errors": %d, "p99_us": %d, "worst_us": %d, '
      .. '"median_us": %d, "statuses": {%s}}',
    summary.requests,
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(99),
    latency.max,
    latency:percentile(50),
    table.concat(counts, ", ")
  ))
end

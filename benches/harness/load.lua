-- A wrk script in which clients take turns. Its arguments: how many clients, then "inspect" to
-- count responses by status. Its last line of output is the tally, as JSON.

local requests, turn, threads = {}, 0, {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  for client = 1, tonumber(args[1]) do
    requests[client] = wrk.format("GET", "/v1/items?page=2", {
      ["X-Api-Key"] = "key-" .. client,
      ["Accept"] = "*/*",
      ["User-Agent"] = "load/1.0",
    })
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
    '{"requests": %d, "refused": %d, "socket_errors": %d, "p99_us": %d, "statuses": {%s}}',
    summary.requests,
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(99),
    table.concat(counts, ", ")
  ))
end

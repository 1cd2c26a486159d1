-- A wrk script in which no client comes twice. Its argument starts every API key.

local prefix, sent = "", 0

function init(args)
  prefix = args[1]
end

function request()
  sent = sent + 1
  return wrk.format("GET", "/v1/items", { ["X-Api-Key"] = prefix .. "-" .. sent })
end

function done(summary)
  print(summary.requests - summary.errors.status)
end

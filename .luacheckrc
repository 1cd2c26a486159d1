-- The parts of the batch script share their top-level locals, so .ci/run checks them joined.
files["lua"] = {
  std = "lua51",
  read_globals = { "ARGV", "KEYS", "redis", "struct" },
}

files["benches"] = {
  std = "luajit",
  read_globals = { "wrk" },
  globals = { "done", "init", "request", "response", "setup", "statuses" },
}

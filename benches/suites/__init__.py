"""Each module here is a suite: `benches/run.py NAME` calls its `run(bench)`."""

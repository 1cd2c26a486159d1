"""What the suites are made of: servers, load, measurement and tables."""


class BenchError(Exception):
    """Something that stops the benchmark, and that its user can put right."""

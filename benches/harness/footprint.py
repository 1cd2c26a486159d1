"""The memory that large bodies and idle connections take. Each figure is from a new process."""

import os
import resource
import select
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import BenchError, report, tollgate
from .bench import Bench
from .load import Workload
from .stage import Stage
from .system import Program

CURL = Program.find("curl")
MIB = 2**20
READ_MIB_PER_SECOND = 200
PLAIN = Workload("plain", "one client, under its limit", clients=1, rate=10**6, burst=10**6)
SECURE = replace(PLAIN, tls=True)


class Bulk(BaseHTTPRequestHandler):
    """`GET /N` sends N MiB at full speed. `PUT` reads slowly, and answers at the end."""

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        mib = int(self.path[1:]) if self.path[1:].isdigit() else 0
        self.head(200, mib * MIB)
        for _ in range(mib):
            self.wfile.write(bytes(MIB))

    def do_PUT(self) -> None:
        left = int(self.headers["Content-Length"])
        while left and (chunk := self.rfile.read(min(left, MIB))):
            left -= len(chunk)
            time.sleep(1 / READ_MIB_PER_SECOND)
        self.head(400 if left else 200, 0)

    def head(self, status: int, length: int) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()


@contextmanager
def bulk_upstream() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Bulk) as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{upstream.server_port}"
        finally:
            upstream.shutdown()


def transfers(bench: Bench, stage: Stage) -> None:
    bench.programs.add(CURL)
    mib = bench.sizes.transfer_mib
    sparse = stage.folder.write("sparse", "")
    os.truncate(sparse, mib * MIB)
    directions = {
        "upload": ["--upload-file", sparse],
        "download": ["--limit-rate", f"{READ_MIB_PER_SECOND}M"],
    }
    protocols = [("HTTP/1.1", PLAIN, "1.1"), ("HTTP/2 over TLS", SECURE, "2")]
    rows = []
    with bulk_upstream() as upstream:
        policy = tollgate.token_bucket(stage, PLAIN) | {"upstream": upstream}
        for protocol, workload, version in protocols:
            for direction, options in directions.items():
                command = CURL.command("-sS", f"--http{version}", "-o", os.devnull, *options)
                command += ["--cacert", stage.certificate.cert, f"{workload.origin(stage)}/{mib}"]
                command += ["-w", f"%{{http_version}} %{{http_code}} %{{size_{direction}}}"]
                with tollgate.running(stage, workload, policy) as gateway:
                    before = gateway.rss_mib()
                    said = subprocess.check_output(command, text=True)
                    added = gateway.peak_rss_mib() - before
                if said != f"{version} 200 {mib * MIB}":
                    raise BenchError(f"the {direction}'s version, status and size were {said}")
                rows.append(
                    [f"{direction}, {protocol}", f"{mib:,}", f"{before:.1f}", f"{added:.1f}"]
                )
    report.table(["transfer", "MiB sent", "MiB before", "MiB added at the peak"], rows)


def idle(bench: Bench, stage: Stage) -> None:
    count = bench.sizes.idle_connections
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    bounds = {"max_connections": count + 16, "keep_alive": "1h"}
    policy = tollgate.token_bucket(stage, PLAIN) | {"server": bounds}
    rows = []
    for protocol, workload in [("HTTP/1.1", PLAIN), ("HTTP/1.1 over TLS", SECURE)]:
        with tollgate.running(stage, workload, policy) as gateway, ExitStack() as connections:
            before, watch = gateway.rss_mib(), select.poll()
            for _ in range(count):
                connection = connections.enter_context(closing(workload.connect(stage)))
                if not workload.is_served_on(connection):
                    raise BenchError("a request was not answered with 200")
                watch.register(connection.sock, select.POLLIN)
            added = gateway.rss_mib() - before
            if closed := watch.poll(0):
                raise BenchError(f"the gateway closed {len(closed)} idle connections")
        rows.append([protocol, f"{count:,}", f"{added:.1f}", f"{added * 1024 / count:.1f}"])
    report.table(["protocol", "connections", "MiB added", "KiB each"], rows)

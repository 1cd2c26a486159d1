"""The proxy's other costs: TLS, HTTP/2, new connections and large bodies, under one limit."""

from harness import peers, tollgate
from harness.bench import Bench
from harness.h2load import H2load
from harness.load import Workload
from harness.measure import Contender
from harness.stage import NGINX, Stage

WORKLOADS = [
    H2load("tls", "HTTP/1.1 with keep-alive over TLS", tls=True),
    H2load("http2", "16 connections of 8 streams over TLS", tls=True, connections=16, streams=8),
    H2load("connect", "a new connection for each request", reconnects=True),
    H2load("connect-tls", "a full TLS handshake for each request", tls=True, reconnects=True),
    H2load("download", "responses of 1 MiB", connections=16, downloads=True),
    H2load("upload", "requests of 1 MiB", connections=16, uploads=True),
]

# Bodies stream, as they do in tollgate, and through buffers large enough to be cheap.
LARGE_BODIES = """client_max_body_size 0; client_body_buffer_size 256k; proxy_request_buffering off;
    proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;"""


def nginx(stage: Stage, workload: Workload) -> list[str]:
    large = isinstance(workload, H2load) and (workload.downloads or workload.uploads)
    return peers.nginx_local(stage, workload, LARGE_BODIES if large else "")


CONTENDERS = [
    Contender("nginx-local", nginx, baseline=True, program=NGINX),
    tollgate.contender("tollgate-memory-bucket", tollgate.token_bucket, redis=False),
]


def run(bench: Bench) -> None:
    bench.compare(WORKLOADS, CONTENDERS)

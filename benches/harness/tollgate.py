"""tollgate as a contender. Whatever a policy leaves out, headers included, is at its default."""

import json
from collections.abc import Callable

from .load import Workload
from .measure import Contender
from .stage import Stage

Policy = dict[str, object]

# It then carries on in memory, which is cheaper and not what is being measured.
REDIS_LOST = "is away"


def token_bucket(_: Stage, workload: Workload) -> Policy:
    return by_api_key(rate=f"{workload.rate}/s", burst=workload.burst)


def sliding_window(_: Stage, workload: Workload) -> Policy:
    return by_api_key(rate=f"{workload.burst}/{workload.window}s")


def by_api_key(**limit: object) -> Policy:
    return {"limits": {"api": {"by": "header.X-Api-Key", **limit}}, "always": ["api"]}


def contender(
    name: str, policy: Callable[[Stage, Workload], Policy], *, redis: bool, baseline: bool = False
) -> Contender:
    """`policy` gives the top-level keys. The stage supplies `listen`, `upstream` and `store`."""

    def command(stage: Stage, workload: Workload) -> list[str]:
        wiring: Policy = {
            "listen": f"127.0.0.1:{stage.gateway_port}",
            "upstream": f"http://127.0.0.1:{stage.upstream_port}",
            "store": f"redis://127.0.0.1:{stage.redis.port}" if redis else "memory",
        }
        text = json.dumps(wiring | policy(stage, workload))
        return stage.tollgate.command("run", stage.folder.write("tollgate.yaml", text))

    return Contender(name, command, uses_redis=redis, baseline=baseline, alarm=REDIS_LOST)

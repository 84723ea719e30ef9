"""A Ray cluster of two nodes, each with a state folder of its own. Start it only when isolated.

It reads commands, `remove` and `add`, and ends with its standard input.
"""

import os
import socket
import sys
from pathlib import Path
from typing import Any

from lexci.fleet.cluster import confine


def environment(temporary: Path) -> dict[str, str]:
    """For the cluster and all that use it. Ray's limits on time are too short on a busy machine."""
    patient = {"RAY_raylet_start_wait_time_s": "120", "RAY_health_check_timeout_ms": "60000"}
    return confine(temporary) | patient


def main(folder: Path) -> None:
    assert os.environ["RAY_USAGE_STATS_REPORT_URL"] == "disabled"
    assert not [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    nodes: list[Any] = []

    def add() -> None:
        os.environ["XDG_STATE_HOME"] = str(folder / f"node-{len(nodes)}")
        node = cluster.add_node(
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0, "licence": 2},
            object_store_memory=100 * 2**20,
        )
        nodes.append(node)

    add()
    add()
    print(f"ready at {cluster.address} .", flush=True)
    for command in sys.stdin:
        if command == "add\n":
            add()
        else:
            cluster.remove_node(nodes[-1], allow_graceful=False)
        print(f"did {command}", end="", flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

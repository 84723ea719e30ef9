"""A Ray cluster of two nodes, each with a state folder of its own. Start it only when isolated.

It reads commands, `remove` and `add`, and ends with its standard input.
"""

import os
import socket
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

assert os.environ["RAY_USAGE_STATS_REPORT_URL"] == "disabled"
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []

cluster, nodes = Cluster(), []


def add():
    os.environ["XDG_STATE_HOME"] = str(Path(sys.argv[1], f"node-{len(nodes)}"))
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
cluster.shutdown()

"""Four minions on a two-node Ray cluster learn the pendulum while one node is removed.

Once all four have stored an episode, and after a seeded delay, the second node's minions and actors
are killed with no warning and the node is removed. The run goes on until it has learned and the
lost minions are back on the first node. The nodes share this machine, and see nothing but loopback.

The simulators keep a ledger of their finished episodes. A minion deletes an episode from its spool
only when it is acknowledged, so each one must be in the master's log or in the lost node's spool.
As in `faults`, one that ended within `window_seconds` of the kill may not have reached the spool.
"""

import contextlib
import random
import re
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.isolation import isolated
from benchmarks.harness.lab import Lab, Master, Process, wait_until
from benchmarks.harness.station import stored_by_token
from benchmarks.plants import pendulums as plants
from benchmarks.programs.two_nodes import environment
from lexci.fleet.cluster import short_folder
from lexci.storage.episodes import read_uploads

_GOAL = -200


@dataclass(frozen=True)
class Size:
    seeds: tuple[int, ...] = (10, 11, 12, 13, 14)
    step_seconds: float = 0.003
    window_seconds: float = 0.05


SHORT = Size(seeds=(0,))


def measure(lab: Lab, size: Size) -> Result:
    with isolated() as lab.prefix, short_folder() as temporary:
        lab.env = environment(temporary)
        cluster = lab.start("benchmarks.programs.two_nodes", lab.folder, stdin=subprocess.PIPE)
        assert cluster.stdin is not None
        with cluster.stdin:
            said = wait_until(lambda: re.search(r"ready at (\S+) ", cluster.output), "Ray", cluster)
            runs = []
            for node, seed in enumerate(size.seeds, start=1):
                if node > 1:
                    _command(cluster, "add")
                runs.append(_run(lab, size, seed, cluster, said[1], lab.folder / f"node-{node}"))
        cluster.finish()
    total: Counter[str] = Counter()
    for run in runs:
        total.update(run["counts"])
    figures = [
        Figure("runs", len(runs)),
        Figure("runs that had not learned before the loss", total["early"], at_least=1),
        Figure(
            "best validation return afterwards, in the worst run",
            min(r["best"] for r in runs),
            _GOAL,
        ),
        Figure("minions lost, and placed again", total["minions"], at_least=len(runs)),
        Figure("finished episodes", total["finished"], at_least=1),
        Figure("stored", total["stored"]),
        Figure("not acknowledged, and in the lost node's spool", total["spooled"]),
        Figure("lost at the kill, before the spool", total["at kill"]),
        Figure("lost otherwise", total["lost"], at_most=0),
        Figure("stored twice", total["twice"], at_most=0),
    ]
    return Result(figures, {"runs": runs})


def _run(
    lab: Lab, size: Size, seed: int, cluster: Process, address: str, node: Path
) -> dict[str, Any]:
    ledger = lab.new_path("ledger")
    plant = plants.target(plants.LedgerPendulum, ledger=str(ledger), step_seconds=size.step_seconds)
    config = lab.config(
        seed=seed,
        target=plant,
        training={"steps_per_cycle": 800},
        validation={"every_steps": 800, "episodes": 20},
        stop={"steps": None},
        fleet={"backend": "ray", "minions": 4, "address": address, "resources": {"CPU": 0.5}},
    )
    master = Master(lab, config)

    def returns() -> list[float]:
        exists = (master.folder / "validation.csv").exists()
        return master.column("validation.csv", "return_mean") if exists else []

    def at_work() -> int:
        return len({entry.process for entry in plants.read_ledger(ledger)})

    wait_until(lambda: at_work() == 4, "an episode of each minion", master.process)
    time.sleep(random.Random(seed).uniform(0, 3))
    before, (killed, moment) = returns(), _cut_power(cluster, node)
    _command(cluster, "remove")
    wait_until(lambda: at_work() == 4 + len(killed), "the minions' return", master.process)
    since = len(returns())
    wait_until(lambda: max(returns()[since:], default=-1e9) >= _GOAL, "the goal", master.process)
    lab.start("lexci", "stop", master.folder).finish()
    master.process.finish()

    stored, entries = stored_by_token(master), plants.read_ledger(ledger)
    uploads = (upload for file in node.rglob("*.episodes") for _, upload in read_uploads(file))
    spooled = {int(upload.episode.aux[plants.TOKEN][0]) for upload in uploads}
    counts = Counter(finished=len(entries), minions=len(killed))
    counts.update(early=int(max(before, default=-1e9) < _GOAL))
    for entry in entries:
        copies = [plants.fingerprint(c.rewards.tolist()) for c in stored.get(entry.token, [])]
        if entry.fingerprint in copies:
            counts.update(stored=1, twice=int(len(copies) > 1))
        elif entry.token in spooled:
            counts["spooled"] += 1
        elif entry.process in killed and moment - entry.time < size.window_seconds:
            counts["at kill"] += 1
        else:
            counts["lost"] += 1
    best = max(returns()[since:])
    return {"seed": seed, "counts": counts, "before": before, "returns": returns(), "best": best}


def _cut_power(cluster: Process, node: Path) -> tuple[set[int], float]:
    """The processes of that node's minions, and when they were killed."""
    minions = []
    for process in cluster.family():
        with contextlib.suppress(psutil.NoSuchProcess):
            if "lexci.cli.minion" in (words := process.cmdline()) and f"{node}/" in " ".join(words):
                minions.append(process)
    actors, moment = [minion.parent() for minion in minions], time.monotonic()
    for victim in filter(None, (*minions, *actors)):
        victim.kill()
    return {minion.pid for minion in minions}, moment


def _command(cluster: Process, word: str) -> None:
    assert cluster.stdin is not None
    done = cluster.output.count("did ")
    cluster.stdin.write(f"{word}\n".encode())
    cluster.stdin.flush()
    wait_until(lambda: cluster.output.count("did ") > done, f"Ray to {word} a node", cluster)

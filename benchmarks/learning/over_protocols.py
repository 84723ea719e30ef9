"""The valve's task, learned in real time over each bench protocol.

Each run is what `lexci init --kind KIND` writes, with its simulated plant running by the clock.
Only the address and the seed are changed. The best policy is then measured on `lexci/Valve-v0`,
beside the tuned PID, on episodes that neither has seen. The kinds run side by side.
"""

import re
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median
from typing import Any

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master, wait_until
from benchmarks.harness.training import LONGEST_RUN_SECONDS
from benchmarks.plants import tracking
from benchmarks.plants.tracking import PLANTS, Pid
from benchmarks.plants.tracking.measures import SEEDS
from lexci.app.starter import write_starter
from lexci.config.loader import load_config
from lexci.core.arrays import Array
from lexci.core.policy import Policy


@dataclass(frozen=True)
class Size:
    kinds: Sequence[str] = ("modbus", "opcua", "xcp", "signals")
    seeds: Sequence[int] = (10, 11, 12)
    steps: int | None = None  # None: as the starter has it
    max_overruns: int = 10  # of 100 steps; a busy machine needs more than this default
    episodes: int = len(SEEDS)


SHORT = Size(seeds=(0,), steps=180, episodes=2)


class _OnSimulator:
    """The simulator shows its setpoint, where the bench's came from lexci."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def reset(self) -> None:
        self._policy.reset()

    def act(self, observation: Array) -> Any:
        return self._policy.act(observation[:1], reference=observation[1:])


def measure(lab: Lab, size: Size) -> Result:
    valve, seeds = PLANTS["valve"], SEEDS[: size.episodes]
    pid = tracking.measure(valve, Pid(valve), seeds=seeds)
    details: dict[str, list[dict[str, float]]] = {kind: [] for kind in size.kinds}
    for seed in size.seeds:
        with ThreadPoolExecutor(len(size.kinds)) as pool:
            runs = [pool.submit(_train, lab, size, kind, seed) for kind in size.kinds]
        for kind, (run, minutes) in zip(size.kinds, (each.result() for each in runs), strict=True):
            episodes = lexci.load_episodes(run.folder)
            policy = _OnSimulator(lexci.load_policy(run.folder))
            ticks, missed = sum(map(len, episodes)), sum(each.missed_ticks for each in episodes)
            row = {
                "error": tracking.measure(valve, policy, seeds=seeds).error / pid.error,
                "steps": run.summary()["steps"],
                "minutes": minutes,
                "faults": sum(each.cause in ("fault", "overrun") for each in episodes),
                "missed_percent": 100 * missed / (ticks + missed),
            }
            details[kind].append(row)
    return Result([f for kind, rows in details.items() for f in _figures(kind, rows)], details)


def _train(lab: Lab, size: Size, kind: str, seed: int) -> tuple[Master, float]:
    """The finished run, and its minutes."""
    config, *_ = write_starter(lab.new_path(kind), kind)
    settings: dict[str, Any] = {"seed": seed, "realtime.max_overruns": size.max_overruns}
    settings |= {"stop.steps": size.steps} if size.steps else {}
    plant = None
    if (program := config.with_name("plant.py")).exists():
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        address = load_config(config).target.address
        settings[f"target.{kind}.address"] = re.sub(r":\d+", f":{port}", address)
        started = plant = lab.start("python", program, port)
        wait_until(lambda: str(port) in started.output, "the plant", plant)
    began, run = time.monotonic(), Master(lab, config, settings, "--arm")
    run.process.finish(LONGEST_RUN_SECONDS)
    if plant:
        plant.kill_with_children()
    return run, (time.monotonic() - began) / 60


def _figures(kind: str, rows: list[dict[str, float]]) -> list[Figure]:
    def column(key: str) -> list[float]:
        return [row[key] for row in rows]

    return [
        Figure(f"{kind}: error over the tuned PID's, median", median(column("error")), at_most=1.1),
        Figure(f"{kind}: the same, worst seed", max(column("error"))),
        Figure(f"{kind}: training steps, most", max(column("steps"))),
        Figure(f"{kind}: minutes, median", median(column("minutes"))),
        Figure(f"{kind}: faults in all", sum(column("faults")), at_most=0),
        Figure(f"{kind}: % of ticks missed, most", max(column("missed_percent")), at_most=1),
    ]

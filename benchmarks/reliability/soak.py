"""Whether a long run stays level once replay memory is full, and how soon it resumes.

Pendulum under `cycles` with one local minion and few updates a step. "Early" is the tenth of the
run that follows the filling of replay memory, "late" is its last tenth. The time per step is the
median over the rows of log.csv; the master's resident set and the newest checkpoint are sampled.

The master is then killed. Resuming counts from the start of `lexci-master --resume` to the first
new update. A second run, which a client fills with recorded episodes, gives the same figure for a
full replay memory of the default capacity.
"""

import contextlib
import time
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
import psutil

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master
from benchmarks.harness.uploads import Client, idle_master
from benchmarks.plants.pendulums import EPISODE_STEPS

_SAMPLES = 100


@dataclass(frozen=True)
class Size:
    steps: int = 1_000_000
    capacity: int = 100_000
    updates_per_step: float = 0.04
    filled_rows: int = 1_000_000  # in the second run; 0 leaves it out


SHORT = Size(steps=20_000, capacity=2000, updates_per_step=0.01, filled_rows=20_000)


def measure(lab: Lab, size: Size) -> Result:
    config = lab.config(
        target={"gymnasium": "Pendulum-v1"},
        replay={"capacity": size.capacity},
        training={"given_batch_epochs": 0, "updates_per_step": size.updates_per_step},
        validation={"every_steps": size.steps // 20, "episodes": 2},
        stop={"steps": None},
    )
    master = Master(lab, config)
    marks = np.linspace(size.capacity, size.steps, _SAMPLES).tolist()
    samples = [_sample(master, mark) for mark in marks]
    master.kill()
    steps, seconds = (np.array(master.column("log.csv", c)) for c in ("steps", "wall_seconds"))
    rows = master.column("log.csv", "replay_size")[-1]

    series = {
        "µs a step": (steps[1:], 1e6 * np.diff(seconds) / np.diff(steps), 1.2),
        "MB of the master": (np.array(marks), np.array([s[0] for s in samples]), 1.1),
        "kB of a checkpoint": (np.array(marks), np.array([s[1] for s in samples]), 1.1),
    }
    figures, tenth = (
        [Figure("rows in replay memory", rows, at_least=size.capacity)],
        size.steps / 10,
    )
    for name, (at, values, bar) in series.items():
        early, late = (
            median(values[(start < at) & (at <= start + tenth)].tolist())
            for start in (size.capacity, size.steps - tenth)
        )
        figures += [
            Figure(f"{name}, early", early),
            Figure(f"{name}, late over early", late / early, at_most=bar),
        ]
    figures.append(Figure("seconds to resume", _seconds_to_resume(master, {}), at_most=10))
    if size.filled_rows:
        name = f"seconds to resume with {size.filled_rows:,} rows in replay memory"
        figures.append(Figure(name, _resume_filled(lab, size.filled_rows), at_most=10))
    return Result(figures, {"steps": marks, "megabytes_and_checkpoint_kilobytes": samples})


def _sample(master: Master, steps: float) -> tuple[float, float]:
    master.wait_for(lambda status: status.steps >= steps, f"{steps:,.0f} steps")
    newest = max((master.folder / "checkpoints").glob("*.checkpoint"))
    return psutil.Process(master.process.pid).memory_info().rss / 1e6, newest.stat().st_size / 1e3


def _seconds_to_resume(master: Master, settings: dict[str, Any]) -> float:
    began = time.perf_counter()
    master.resume(settings)
    restored = master.wait_for(lambda status: status.steps, "the checkpoint").updates
    master.wait_for(lambda status: status.updates > restored, "an update")
    seconds = time.perf_counter() - began
    master.stop()
    return seconds


def _resume_filled(lab: Lab, rows: int) -> float:
    master = idle_master(lab)
    with contextlib.closing(Client(master.wait_until_ready())) as client:
        client.store(client.requests(rows // EPISODE_STEPS))
    master.stop()
    return _seconds_to_resume(master, {"training.updates_per_step": 1, "fleet.minions": 1})

"""Steps a second of a vector minion on a vectorised plant, against a single simulator's minion.

A real minion runs the policy, spools, postprocesses and uploads to a real master, which stores each
episode durably and fills its replay memory but does not train. The rate is what that master takes
in, as the median of several stretches. The minions take turns, a stretch each, so that a drift of
the machine's speed meets all alike.

The bar is against the quicker of two single ones: the ordinary minion on Pendulum-v1, which has the
same equations, and the vectorised plant with one copy. The shipped config is then trained
on each seed.
"""

import time
from dataclasses import dataclass
from statistics import median
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master, start_minion


@dataclass(frozen=True)
class Size:
    copies: int = 64
    stretches: int = 5
    stretch_seconds: float = 4.0
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)


SHORT = Size(stretches=1, stretch_seconds=1.0, seeds=(100,))


def measure(lab: Lab, size: Size) -> Result:
    plain = {"gymnasium": "Pendulum-v1"}
    vector = {"gymnasium": "lexci/VectorPendulum-v0", "vectorized": True}
    targets: dict[str, dict[str, Any]] = {
        "an ordinary minion": plain,
        "the vectorised plant, 1 copy": vector,
        f"{size.copies} plain copies": plain | {"copies": size.copies},
        f"the vectorised plant, {size.copies} copies": vector | {"copies": size.copies},
    }
    masters = {name: _start(lab, target) for name, target in targets.items()}
    rates: dict[str, list[float]] = {name: [] for name in targets}
    for _ in range(size.stretches):
        for name, master in masters.items():
            rates[name].append(_stretch(master, size.stretch_seconds))
    for master in masters.values():
        master.stop()
    *singles, _, together = medians = [median(each) for each in rates.values()]
    figures = [
        Figure(f"{name}: steps a second", rate) for name, rate in zip(rates, medians, strict=True)
    ]
    ratio = Figure("times the quicker single one", together / max(singles), at_least=3)
    steps = [_steps_to_learn(lab, seed) for seed in size.seeds]
    solved = [each for each in steps if each is not None]
    learning = [
        Figure("pendulum_vector: seeds that reach -200", len(solved), at_least=len(steps)),
        Figure("pendulum_vector: their median steps", median(solved) if solved else None),
    ]
    return Result([*figures, ratio, *learning], {"rates": rates, "steps": steps})


def _steps_to_learn(lab: Lab, seed: int) -> int | None:
    master = Master(lab, "pendulum_vector", {"seed": seed})
    master.process.finish(patience=600)
    summary = master.summary()
    return summary["steps"] if summary["stop_reason"] == "validation_return" else None


def _start(lab: Lab, target: dict[str, Any]) -> Master:
    """A paused run, whose minion has sent its first episodes."""
    config = lab.collecting_config(target)
    master = Master(lab, config)
    minion = start_minion(lab, config, master.wait_for_address(), config.stem, hardware=False)
    master.wait_for(lambda status: status.steps, "the first episode", minion)
    _pause(master)
    return master


def _stretch(master: Master, seconds: float) -> float:
    master.command("resume")
    time.sleep(seconds / 4)  # until the way from minion to master is full
    steps, began = master.status().steps, time.perf_counter()
    time.sleep(seconds)
    rate = (master.status().steps - steps) / (time.perf_counter() - began)
    _pause(master)
    return rate


def _pause(master: Master) -> None:
    master.command("pause")
    steps = -1
    while steps != (steps := master.status().steps):
        time.sleep(0.5)

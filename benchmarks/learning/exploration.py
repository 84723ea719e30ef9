"""Which way of exploring solves MountainCarContinuous-v0.

All is as in configs/mountain_car.yaml, but the noise. The Gaussian noise has the size that
parameter noise aims for, and the ensemble's members explore with that too. Solved means a
validation return of 90.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import median_steps, steps_to, train

_GAUSSIAN = {"exploration": {"kind": "gaussian", "sigma": 0.3, "warmup_steps": 0}}
_WAYS: dict[str, dict[str, Any]] = {
    "Gaussian noise": _GAUSSIAN,
    "parameter noise": {},
    "ensemble": {**_GAUSSIAN, "ensemble": {"members": 5}},
}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    steps: int = 40_000


SHORT = Size(seeds=(0,), steps=200)


def measure(lab: Lab, size: Size) -> Result:
    figures, details, solved = [], {}, {}
    for name, changes in _WAYS.items():
        variants = [{**changes, "seed": seed, "stop.steps": size.steps} for seed in size.seeds]
        runs = train(lab, "mountain_car", variants)
        steps = details[name] = [steps_to(run, "return_mean", 90) for run in runs]
        solved[name] = sum(each is not None for each in steps)
        figures.append(Figure(f"{name}: seeds solved", solved[name]))
        figures.append(Figure(f"{name}: median steps", median_steps(steps)))
    lead = max(solved["parameter noise"], solved["ensemble"]) - solved["Gaussian noise"]
    return Result([*figures, Figure("the better one's lead, in seeds", lead, at_least=1)], details)

"""Training steps until configs/fetch_reach.yaml validates with 95% success.

The `steps` of the first such row in validation.csv, warm-up included. It needs the robotics extra.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import curve, median_steps, steps_to, train


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 20))
    steps: int = 30_000


SHORT = Size(seeds=(0,), steps=600)


def measure(lab: Lab, size: Size) -> Result:
    runs = train(lab, "fetch_reach", [{"seed": s, "stop.steps": size.steps} for s in size.seeds])
    steps = [steps_to(run, "success_rate", 0.95) for run in runs]
    figures = [
        Figure("median steps", median_steps(steps), at_most=10_000),
        Figure("seeds that reach it", sum(count is not None for count in steps)),
    ]
    return Result(figures, {"steps": steps, "curves": [curve(r, "success_rate") for r in runs]})

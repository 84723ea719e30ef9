"""What state mixup and interpolation between neighbours do to the steps to a goal.

All else is the default. A run that has not got there at the task's limit counts as infinitely slow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import median_steps, steps_to, train
from benchmarks.plants.tasks import TASKS

_REPLAYS: dict[str, dict[str, Any]] = {
    "plain": {},
    "mixup": {"mixup": {}},
    "neighbors": {"neighbors": {}},
}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 16))
    limits: Mapping[str, int] = field(
        default_factory=lambda: {"Pendulum-v1": 8000, "InvertedPendulum-v5": 12_000}
    )


SHORT = Size((0,), {"Pendulum-v1": 200})


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for name, limit in size.limits.items():
        task = TASKS[name]
        for kind, replay in _REPLAYS.items():
            common = {**task.overrides(), "stop.steps": limit, "replay": replay}
            runs = train(lab, "pendulum", [{**common, "seed": seed} for seed in size.seeds])
            steps = details[f"{name}: {kind}"] = [steps_to(r, task.score, task.goal) for r in runs]
            figures.append(Figure(f"{name}: {kind}, median steps", median_steps(steps)))
    return Result(figures, details)

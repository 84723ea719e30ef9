"""What each part of the efficient preset is worth: steps to the goal with that one part changed.

Tasks and goals are those of benchmarks.learning.efficient. A figure is the geometric mean over the
seeds, and a run that diverges, or has not got there at the task's limit, counts as that limit. The
preset follows from these figures, so the seeds are those for tuning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import steps_to, train
from benchmarks.plants.tasks import TASKS

_CHANGES: dict[str, dict[str, Any]] = {
    "nothing": {},
    "one update a step": {"training.updates_per_step": 1},
    "no imagined steps": {"replay.imagined_share": 0},
    "no layer norm": {"algorithm.critic_layer_norm": False},
    "no reward scaling": {"algorithm.scale_rewards": False},
    "the lower critic": {"algorithm.pessimism": 1},
    "no actor delay": {"algorithm.actor_delay": 1},
    "the usual warm-up and cycle": {
        "exploration.warmup_steps": 400,
        "training.steps_per_cycle": 200,
    },
}
_LIMITS = {"Pendulum-v1": 3000, "InvertedPendulum-v5": 3000, "Reacher-v5": 10_000}


@dataclass(frozen=True)
class Size:
    seeds: Mapping[str, Sequence[int]] = field(
        default_factory=lambda: {
            "Pendulum-v1": tuple(range(8)),
            "InvertedPendulum-v5": tuple(range(5)),
            "Reacher-v5": tuple(range(3)),
        }
    )
    changes: Sequence[str] = tuple(_CHANGES)


SHORT = Size({"Pendulum-v1": (0,)}, ("nothing",))


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for name, seeds in size.seeds.items():
        task, limit = TASKS[name], _LIMITS[name]
        for change in size.changes:
            common = {**task.overrides(), "stop.steps": limit, **_CHANGES[change]}
            variants = [{**common, "seed": seed} for seed in seeds]
            runs = train(lab, "pendulum_efficient", variants, may_diverge=True)
            steps = details[f"{name}: {change}"] = [
                steps_to(r, task.score, task.goal) for r in runs
            ]
            figures.append(Figure(f"{name}: {change}", geometric_mean(s or limit for s in steps)))
    return Result(figures, details)

"""What each part of the efficient preset is worth: the same runs with that one part changed.

On Gymnasium's tasks a figure is the geometric mean of the steps to the goal, and a run that
diverges, or has not got there at the task's limit, counts as that limit. On the DeepMind Control
Suite it is the mean return of the last policy, as in benchmarks.learning.control_suite. The preset
follows from these figures, so the tasks and the seeds are those for tuning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import geometric_mean, mean
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import side_by_side, steps_to, train
from benchmarks.learning import control_suite
from benchmarks.plants.tasks import TASKS

_CHANGES: dict[str, dict[str, Any]] = {
    "nothing": {},
    "no imagined steps": {"replay.imagined_share": 0},
    "no novelty bonus": {"algorithm.novelty_bonus": 0},
    "no averaged actor": {"algorithm.average_actor": False},
    "no least noise": {"exploration.min_sigma": 0},
    "no correlation": {"exploration.correlation": 0},
}
_LIMITS = {"Pendulum-v1": 3000, "MountainCarContinuous-v0": 10_000}
_HARD = ("reacher-easy", "finger-spin", "walker-walk")
# The bonus needs a sparse reward, and the parts after it show only on a hard task.
_ON = {
    "Pendulum-v1": ("nothing", "no imagined steps"),
    "MountainCarContinuous-v0": ("nothing", "no novelty bonus"),
    "cartpole-swingup_sparse": ("nothing", "no imagined steps"),
    **dict.fromkeys(_HARD, ("nothing", *tuple(_CHANGES)[3:])),
}


@dataclass(frozen=True)
class Size:
    seeds: Mapping[str, Sequence[int]] = field(
        default_factory=lambda: {
            "Pendulum-v1": tuple(range(8)),
            "MountainCarContinuous-v0": (0, 1, 2),
            "cartpole-swingup_sparse": (0,),
            **dict.fromkeys(_HARD, (0, 1)),
        }
    )
    changes: Sequence[str] = tuple(_CHANGES)


SHORT = Size({"Pendulum-v1": (0,)}, ("nothing",))


def measure(lab: Lab, size: Size) -> Result:
    cases = [(n, change) for n in size.seeds for change in size.changes if change in _ON[n]]
    runs = [(*case, seed) for case in cases for seed in size.seeds[case[0]]]
    found = dict(zip(runs, side_by_side(partial(_score, lab), runs), strict=True))
    details = {f"{n}: {c}": [found[n, c, seed] for seed in size.seeds[n]] for n, c in cases}
    figures = [
        Figure(title, geometric_mean(scores) if name in _LIMITS else mean(scores))
        for (name, _), (title, scores) in zip(cases, details.items(), strict=True)
    ]
    return Result(figures, details)


def _score(lab: Lab, case: tuple[str, str, int]) -> float:
    name, change, seed = case
    if name not in _LIMITS:
        size = control_suite.Size(rounds=1, settings=_CHANGES[change])
        return control_suite.run_task(lab, size, name, seed)[0][-1]
    task, limit = TASKS[name], _LIMITS[name]
    settings = {**task.overrides(), "stop.steps": limit, "seed": seed, **_CHANGES[change]}
    (run,) = train(lab, "pendulum_efficient", [settings], may_diverge=True)
    return steps_to(run, task.score, task.goal) or limit

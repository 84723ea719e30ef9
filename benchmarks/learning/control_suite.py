"""The efficient preset, unchanged, on the DeepMind Control Suite and on sparse rewards.

A run has 25,000 of the simulator's steps, and holds each action for two. Its score is that of its
last policy. The preset was tuned on reacher-easy, finger-spin and walker-walk.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import ROOT, Lab, Master
from benchmarks.harness.training import curve, first_at, side_by_side, train
from benchmarks.plants.tasks import FIRST_VALIDATION_SEED, TASKS

_REPEAT = 2
_SPARSE, _SPARSE_GOAL = "cartpole-swingup_sparse", 400
_CAR = TASKS["MountainCarContinuous-v0"]


@dataclass(frozen=True)
class Size:
    tasks: Sequence[str] = (
        *("cartpole-swingup", "reacher-easy", "ball_in_cup-catch", "finger-spin", "walker-walk"),
    )
    seeds: Sequence[int] = (10, 11, 12)
    sparse_seeds: Sequence[int] = (10, 11, 12)
    car_seeds: Sequence[int] = tuple(range(10, 15))
    steps: int = 25_000  # of the simulator
    car_steps: int = 10_000
    rounds: int = 5  # of validation
    episodes: int = 10  # of a round
    settings: Mapping[str, Any] = field(default_factory=dict)  # to try beside the preset


SHORT = Size(("cartpole-swingup",), (0,), (0,), (0,), steps=1000, car_steps=999, episodes=1)


def measure(lab: Lab, size: Size) -> Result:
    cases = [(task, seed) for task in size.tasks for seed in size.seeds]
    sparse = [(_SPARSE, seed) for seed in size.sparse_seeds]
    found = side_by_side(lambda case: run_task(lab, size, *case), [*cases, *sparse])
    curves = {case: scores for case, (scores, _) in zip([*cases, *sparse], found, strict=True)}
    means = {task: mean(curves[task, seed][-1] for seed in size.seeds) for task in size.tasks}
    figures = [Figure(f"{task}: mean return", value, at_least=500) for task, value in means.items()]
    if cases:
        steady = sum(curves[case][-1] >= 0.8 * max(curves[case]) for case in cases)
        figures += [
            Figure("mean of the tasks", mean(means.values()), at_least=740),
            Figure("runs that end within 20% of their best", steady, at_least=len(cases) - 1),
            Figure("processor seconds of a run, most", max(s for _, s in found), at_most=600),
        ]
    if sparse:
        solved = sum(max(curves[case]) >= _SPARSE_GOAL for case in sparse)
        name = f"{_SPARSE}: seeds that reach {_SPARSE_GOAL}"
        figures.append(Figure(name, solved, at_least=len(sparse) - 1))
    common = {**_CAR.overrides(), "stop.steps": size.car_steps, **size.settings}
    runs = train(lab, "pendulum_efficient", [{**common, "seed": seed} for seed in size.car_seeds])
    steps = [first_at(curve(run, _CAR.score), _CAR.goal) for run in runs]
    if runs:
        name = f"{_CAR.id}: seeds that reach {_CAR.goal:g}"
        figures.append(Figure(name, sum(map(bool, steps)), at_least=len(runs) - 1))
    details = {f"{task}, seed {seed}": scores for (task, seed), scores in curves.items()}
    return Result(figures, {"rounds": details, _CAR.id: steps})


def run_task(lab: Lab, size: Size, task: str, seed: int) -> tuple[list[float], float]:
    """The return of each validation round, and the processor seconds of the whole run."""
    steps = size.steps // _REPEAT
    config = lab.config(
        target={
            "factory": f"{ROOT / 'benchmarks/plants/control_suite.py'}:ControlSuite",
            "kwargs": {"task": task, "repeat": _REPEAT},
            "simulator": True,
        },
        algorithm={"preset": "efficient"},
        validation={
            "every_steps": steps // size.rounds,
            "episodes": size.episodes,
            "seed": FIRST_VALIDATION_SEED,
        },
        stop={"steps": steps},
    )
    run = Master(lab, config, {"seed": seed, **size.settings})
    seconds = run.process.finish_timed()
    return run.column("validation.csv", "return_mean"), seconds

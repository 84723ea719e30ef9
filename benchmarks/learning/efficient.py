"""Training steps that the efficient preset needs, unchanged, on four tasks.

Pendulum is measured as in benchmarks.learning.pendulum, and some of its runs go on to 5,000 steps.
On the others, the peer must reach the same score from the same reset seeds: SAC with SB3's
defaults, run by SBX. Both use HER on FetchReach.
benchmarks.plants.tasks has the scores. lexci validates only between episodes, so it may be counted
a little late.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.peers import sbx_sac
from benchmarks.harness.training import curve, first_at, median_steps, train
from benchmarks.plants.tasks import TASKS

_CONFIG = "pendulum_efficient"
_PENDULUM = TASKS["Pendulum-v1"]
_MOST_STEPS = {"InvertedPendulum-v5": 458, "Reacher-v5": 5500, "FetchReach-v4": 500}


@dataclass(frozen=True)
class Size:
    pendulum_seeds: Sequence[int] = tuple(range(100, 120))
    long_seeds: Sequence[int] = (10, 11)
    pendulum_steps: int = 5000
    tasks: Sequence[str] = tuple(_MOST_STEPS)
    seeds: Sequence[int] = (10, 11, 12)
    steps: int = 50_000
    with_sac: bool = True


SHORT = Size((0,), (0,), 400, seeds=(0,), steps=200)


def measure(lab: Lab, size: Size) -> Result:
    limit = {"stop.steps": size.pendulum_steps}
    runs = train(lab, _CONFIG, [{**limit, "seed": seed} for seed in size.pendulum_seeds])
    curves = {_PENDULUM.id: {"lexci": [curve(run, _PENDULUM.score) for run in runs]}}
    steps = [first_at(points, _PENDULUM.goal) for points in curves[_PENDULUM.id]["lexci"]]
    on_and_on = {**limit, "stop.validation_return": None, "validation.every_steps": 10**9}
    runs = train(lab, _CONFIG, [{**on_and_on, "seed": seed} for seed in size.long_seeds])
    last = [curve(run, _PENDULUM.score)[-1][1] for run in runs]
    worst = None if None in steps else max(filter(None, steps))
    figures = [
        Figure("Pendulum-v1: median steps", median_steps(steps), at_most=600),
        Figure("Pendulum-v1: worst", worst, at_most=1600),
        Figure("Pendulum-v1: return at the end, mean", mean(last)),
        Figure("Pendulum-v1: return at the end, worst", min(last), at_least=-170),
    ]
    found = {}
    for task in map(TASKS.__getitem__, size.tasks):
        common = {**task.overrides(), "stop.steps": size.steps}
        runs = train(lab, _CONFIG, [{**common, "seed": seed} for seed in size.seeds])
        curves[task.id] = {"lexci": [curve(run, task.score) for run in runs]}
        if size.with_sac:
            curves[task.id]["SAC"] = sbx_sac(lab, task.id, size.seeds, size.steps)
        found[task.id] = {
            system: [first_at(points, task.goal) for points in each]
            for system, each in curves[task.id].items()
        }
        ours, *sac = map(median_steps, found[task.id].values())
        figures.append(Figure(f"{task.id}: median steps", ours, at_most=_MOST_STEPS[task.id]))
        for theirs in sac:
            share = ours / (theirs or size.steps) if ours else None  # SAC may not get there
            figures += [
                Figure(f"{task.id}: of SAC", theirs),
                Figure(f"{task.id}: ratio", share, at_most=1 / 3),
            ]
    return Result(figures, {"steps": {_PENDULUM.id: {"lexci": steps}, **found}, "curves": curves})

"""Steps to catch 98 of 100 balls from images, off-policy, beside those of lexci's PPO.

It runs the shipped config `catch_efficient`. The target, the validation and the seeds are those of
`catch` in the `ppo` benchmark, which gives PPO's median.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import curve, first_at, median_steps, train

_GOAL = 4.75  # of 5 balls an episode, each of which gives 1 or -1


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    steps: int = 12_000  # a run that has not reached the goal by then has failed
    ppo_steps: int = 16_720


SHORT = Size(seeds=(0,), steps=110)


def measure(lab: Lab, size: Size) -> Result:
    curves = []
    for seed in size.seeds:
        [run] = train(lab, "catch_efficient", [{"seed": seed, "stop.steps": size.steps}])
        curves.append(curve(run, "return_mean"))
    steps = [first_at(points, _GOAL) for points in curves]
    figures = [
        Figure("seeds that reach the goal", len(steps) - steps.count(None), len(steps)),
        Figure("steps, median", median_steps(steps), at_most=size.ppo_steps / 2),
    ]
    return Result(figures, {"steps": steps, "curves": curves})

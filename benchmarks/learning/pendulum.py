"""Training steps until configs/pendulum.yaml validates at -200 or better.

Every 200 training steps the policy runs without noise from reset seeds 1000 to 1019. The figure is
the `steps` of the first row in validation.csv whose mean return is -200 or better, random warm-up
included. Settings are tuned on seeds 0 to 9 and reported on 10 to 19, with one minion and with
two, under both schedules. The curves of one minion under `cycles` make the README's picture.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import ROOT, Lab
from benchmarks.harness.pictures import draw_curves
from benchmarks.harness.training import curve, median_steps, steps_to, train

_GOAL = -200


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 20))
    steps: int = 10_000
    schedules: Sequence[str] = ("cycles", "stream")
    minions: Sequence[int] = (1, 2)
    picture: str = "docs/learning-curve.png"


SHORT = Size(seeds=(0,), steps=800, picture="benchmarks/out/learning-curve.png")


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for schedule, minions in itertools.product(size.schedules, size.minions):
        common = {"training.schedule": schedule, "fleet.minions": minions, "stop.steps": size.steps}
        runs = train(lab, "pendulum", [{**common, "seed": seed} for seed in size.seeds])
        steps = [steps_to(run, "return_mean", _GOAL) for run in runs]
        curves = [curve(run, "return_mean") for run in runs]
        reached = sum(count is not None and count <= size.steps for count in steps)
        name = f"{schedule}, {minions} minion{'s' * (minions > 1)}"
        figures += [
            Figure(f"{name}: seeds that reach it", reached, at_least=math.ceil(0.9 * len(runs))),
            Figure(f"{name}: median steps", median_steps(steps), at_most=3000),
            Figure(f"{name}: worst", None if None in steps else max(filter(None, steps))),
        ]
        details[name] = {"steps": steps, "curves": curves}
        if (schedule, minions) == ("cycles", 1):
            draw_curves(curves, _GOAL, ROOT / size.picture)
    return Result(figures, details)

"""Whether TD3 swings up a pendulum whose speed is hidden, with a GRU and without.

Both sides get the same seeds and the same budget of steps. With the GRU it is
configs/hidden_speed.yaml, and without it TD3's defaults. Solved means a validation return of -200.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import curve, first_at, median_steps, train

_PLAIN = {"algorithm": {"name": "td3"}, "training.updates_per_step": 1}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    steps: int = 30_000


SHORT = Size(seeds=(0,), steps=200)


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for name, changes in (("with a GRU", {}), ("without", _PLAIN)):
        variants = [{**changes, "seed": seed, "stop.steps": size.steps} for seed in size.seeds]
        curves = [curve(run, "return_mean") for run in train(lab, "hidden_speed", variants)]
        steps = [first_at(points, -200) for points in curves]
        solved = sum(each is not None for each in steps)
        least, most = (None, 0) if changes else (len(steps), None)
        figures += [
            Figure(f"{name}: seeds solved", solved, least, most),
            Figure(f"{name}: median steps", median_steps(steps)),
            Figure(f"{name}: best return of any round", max(v for c in curves for _, v in c)),
        ]
        details[name] = {"steps": steps, "curves": curves}
    return Result(figures, details)

"""Whether configs/point_goal.yaml, a sparse goal task, is solved with HER and not without.

Both sides get the same seeds and the same budget of real steps. Solved means a validation round
with 95% success.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import curve, median_steps, steps_to, train


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = (10, 11, 12)
    steps: int = 20_000


SHORT = Size(seeds=(0,), steps=1000)


def measure(lab: Lab, size: Size) -> Result:
    her: list[dict[str, Any]] = [{"seed": seed, "stop.steps": size.steps} for seed in size.seeds]
    runs = train(lab, "point_goal", [*her, *({**each, "postprocess.her": None} for each in her)])
    count = len(her)
    steps = [steps_to(run, "success_rate", 0.95) for run in runs]
    solved = [each is not None for each in steps]
    curves = [curve(run, "success_rate") for run in runs]
    best_without = max(rate for points in curves[count:] for _, rate in points)
    figures = [
        Figure("with HER: seeds solved", sum(solved[:count]), at_least=count),
        Figure("with HER: median steps", median_steps(steps[:count])),
        Figure("without: seeds solved", sum(solved[count:]), at_most=0),
        Figure("without: best success rate of any round", best_without),
    ]
    return Result(figures, {"with": curves[:count], "without": curves[count:]})

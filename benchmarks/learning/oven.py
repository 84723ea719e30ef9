"""How well the untouched defaults learn configs/oven.yaml, a plant in awkward units.

The validation return is placed between two references on the same reset seeds: the best constant
power (0) and a clipped linear state feedback that knows the plant's steady state (1). Both are
tuned by a grid search on those very seeds, which favours them.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median

import numpy as np

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import ROOT, Lab
from benchmarks.harness.training import curve, train
from lexci.config.loader import load_config
from lexci.core.arrays import Array
from lexci.targets.opening import find_target


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    steps: int | None = None  # None: the config's own
    grid: int = 16  # values tried for each gain


SHORT = Size(seeds=(0,), steps=1000, grid=4)


def measure(lab: Lab, size: Size) -> Result:
    constant = max(_score(partial(_constant, watts)) for watts in np.linspace(2000, 6000, 81))
    gains = itertools.product(np.geomspace(5, 2000, size.grid), repeat=2)
    reference = max(_score(partial(_feedback, *pair)) for pair in gains)

    budget = {} if size.steps is None else {"stop.steps": size.steps}
    runs = train(lab, "oven", [{"seed": seed, **budget} for seed in size.seeds])
    curves = [curve(run, "return_mean") for run in runs]
    best = [run.summary()["best_validation_return"] for run in runs]
    last = [points[-1][1] for points in curves]

    def closed(score: float) -> float:
        return (score - constant) / (reference - constant)

    figures = [
        Figure("return of the best constant action", constant),
        Figure("return of the tuned state feedback", reference),
        Figure("return of the best policy, median", median(best)),
        Figure("share of the gap closed, median", closed(median(best))),
        Figure("share of the gap closed, worst seed", closed(min(best)), at_least=0.9),
        Figure("the same for the last policy", closed(min(last))),
    ]
    return Result(figures, {"best": best, "curves": curves})


def _constant(watts: float, observation: Array) -> float:
    return watts


def _feedback(oven_gain: float, heater_gain: float, observation: Array) -> float:
    oven, heater, setpoint, _ = observation
    holding = 10 * (setpoint - 700)
    return float(holding + oven_gain * (setpoint - oven) + heater_gain * (setpoint - heater))


def _score(controller: Callable[[Array], float]) -> float:
    config = load_config(ROOT / "configs" / "oven.yaml")
    assert config.validation is not None
    plant, returns = find_target(config)(), []
    low, high = plant.action_space.low[0], plant.action_space.high[0]
    for episode in range(config.validation.episodes):
        observation, _ = plant.reset(seed=config.validation.seed + episode)
        total, truncated = 0.0, False
        while not truncated:
            action = np.array([min(max(controller(observation), low), high)])
            observation, reward, _, truncated, _ = plant.step(action)
            total += reward
        returns.append(total)
    return fmean(returns)

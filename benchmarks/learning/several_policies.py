"""Two coupled tanks with a policy each, in both replay modes, against one policy for both.

All get the same algorithm, steps and validation starts. The cost is minus the validation return:
the sum of both levels' errors over an episode. Two references run from the same starts: the best
constant pump speed, and a high-gain feedback that knows the plant's steady state.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean, median
from typing import Any

import numpy as np

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import ROOT, Lab
from benchmarks.harness.training import curve, train
from benchmarks.plants.whole_tanks import WholeTanks
from lexci.config.running import Validation
from lexci.core.arrays import Array

_ONE = "one policy"
_ARRANGEMENTS: dict[str, dict[str, Any]] = {
    _ONE: {
        "target.factory": f"{ROOT}/benchmarks/plants/whole_tanks.py:WholeTanks",
        "target.observation_names": None,
        "policies": {},
    },
    "independent": {},
    "lockstep": {"replay.mode": "lockstep"},
}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    arrangements: Sequence[str] = tuple(_ARRANGEMENTS)
    settings: dict[str, Any] = field(default_factory=dict)  # for all of them


SHORT = Size(seeds=(0,), settings={"stop.steps": 250})


def measure(lab: Lab, size: Size) -> Result:
    constant = min(_cost(partial(_constant, speed)) for speed in range(0, 101, 5))
    feedback = min(_cost(partial(_feedback, gain)) for gain in (10, 20, 35, 50, 70))
    figures = [
        Figure("cost with the pumps off", _cost(partial(_constant, 0))),
        Figure("cost of the best constant speed", constant),
        Figure("cost of the feedback that knows the plant", feedback),
    ]
    costs: dict[str, dict[str, list[float]]] = {}
    for name in size.arrangements:
        settings = _ARRANGEMENTS[name] | size.settings
        runs = train(lab, "tanks", [{"seed": seed, **settings} for seed in size.seeds])
        rounds = [[-value for _, value in curve(run, "return_mean")] for run in runs]
        costs[name] = {"best": list(map(min, rounds)), "last": [each[-1] for each in rounds]}
        for which, values in costs[name].items():
            figures.append(Figure(f"{name}: cost of the {which} round, median", median(values)))
            if name != _ONE and _ONE in costs:
                ratio = median(values) / median(costs[_ONE][which])
                figures.append(Figure("  as a share of one policy's", ratio, at_most=1.2))
    return Result(figures, costs)


def _constant(speed: float, observation: Array) -> Array:
    return np.full(2, speed)


def _feedback(gain: float, observation: Array) -> Array:
    levels, setpoints = observation[::2], observation[1::2]
    heads = setpoints - setpoints[::-1]
    holding = (14 * np.sqrt(setpoints) + 10 * np.sign(heads) * np.sqrt(abs(heads))) / 1.5
    return np.asarray(holding + gain * (setpoints - levels))


def _cost(controller: Callable[[Array], Array]) -> float:
    plant, validation, costs = WholeTanks(), Validation(), []
    for episode in range(validation.episodes):
        observation, _ = plant.reset(seed=validation.seed + episode)
        cost, truncated = 0.0, False
        while not truncated:
            observation, reward, _, truncated, _ = plant.step(controller(observation).clip(0, 100))
            cost -= reward
        costs.append(cost)
    return fmean(costs)

"""Discrete and mixed actions off-policy: CartPole, bit flipping with and without HER, a gearbox.

Each runs a shipped config. CartPole is validated as in benchmarks.learning.ppo, whose median is the
peer. For the gearbox, dynamic programming gives the best return that any controller can have on the
validation episodes: with both actions, with one gear throughout, and with one pedal position.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import Curve, curve, first_at, median_steps, train
from lexci.config.loader import load_config
from lexci.core.arrays import Array
from lexci.targets.examples.choices import Gearbox
from lexci.targets.stock import register_stock

_PPO_STEPS = 5373
_SPEEDS = np.linspace(0, 36, 721)  # m/s
_PEDALS = np.linspace(-1, 1, 41)


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    tasks: Sequence[str] = ("cartpole_efficient", "bit_flip", "gearbox")
    steps: int | None = None  # None: as the configs say


SHORT = Size(seeds=(0,), steps=300)


def measure(lab: Lab, size: Size) -> Result:
    figures: list[Figure] = []
    curves: dict[str, list[Curve]] = {}

    def runs(name: str, config: str, score: str, changes: dict[str, Any]) -> list[Curve]:
        changes = changes | ({"stop.steps": size.steps} if size.steps else {})
        done = train(lab, config, [{"seed": seed, **changes} for seed in size.seeds])
        return curves.setdefault(name, [curve(run, score) for run in done])

    count = len(size.seeds)
    if (name := "cartpole_efficient") in size.tasks:
        steps = [first_at(points, 475) for points in runs(name, name, "return_mean", {})]
        figures += [
            Figure("CartPole: seeds that reach 475", sum(map(bool, steps)), at_least=count),
            Figure("CartPole: median steps", median_steps(steps), at_most=_PPO_STEPS / 2),
        ]
    if (name := "bit_flip") in size.tasks:
        steps = [first_at(points, 0.9) for points in runs(name, name, "success_rate", {})]
        without = runs("without HER", name, "success_rate", {"postprocess.her": None})
        best = max(rate for points in without for _, rate in points)
        figures += [
            Figure("15 bits with HER: seeds at 90%", sum(map(bool, steps)), at_least=count),
            Figure("15 bits with HER: median steps", median_steps(steps)),
            Figure("15 bits without: best success rate of any round", best, at_most=0.1),
        ]
    if (name := "gearbox") in size.tasks:
        last = [points[-1][1] for points in runs(name, name, "return_mean", {})]
        optima = gearbox_optima()
        figures += [Figure(f"gearbox: optimum, {key}", x) for key, x in optima.items()]
        both, alone, _ = sorted(optima.values(), reverse=True)
        near = alone + 0.8 * (both - alone)  # most of what the second action can gain
        figures.append(Figure("gearbox: return at the end, worst", min(last), at_least=near))
    return Result(figures, {"curves": curves})


def gearbox_optima() -> dict[str, float]:
    config = load_config("gearbox")
    assert config.validation is not None
    register_stock(config.target.address)
    plant, first = gymnasium.make(config.target.address), config.validation.seed
    starts = [plant.reset(seed=first + n)[0] for n in range(config.validation.episodes)]
    setpoints = np.array([start["speeds"][1] for start in starts])
    assert plant.spec is not None and plant.spec.max_episode_steps is not None
    task, gears = (setpoints, plant.spec.max_episode_steps), np.arange(1, 4)
    return {
        "both actions": _optimum(*task, gears, _PEDALS),
        "the pedal alone": max(_optimum(*task, gear, _PEDALS) for gear in gears[:, None]),
        "the gears alone": max(_optimum(*task, gears, pedal) for pedal in _PEDALS[:, None]),
    }


def _optimum(setpoints: Array, steps: int, gears: Array, pedals: Array) -> float:
    """The mean return from rest. Between two speeds of the grid, the worth is interpolated."""
    gear, pedal = (values.ravel()[:, None] for values in np.meshgrid(gears, pedals))
    following = Gearbox.next_speed(_SPEEDS, gear, pedal)  # (actions, speeds)
    # What the mask forbids cannot happen with one gear, which never gets so fast.
    allowed = (Gearbox.TOP_SPEEDS[gear - 1] >= _SPEEDS) | (len(gears) == 1)
    returns = []
    for setpoint in setpoints:
        worth, rewards = np.zeros(len(_SPEEDS)), np.where(allowed, -abs(following - setpoint), -1e9)
        for _ in range(steps):
            worth = (rewards + np.interp(following, _SPEEDS, worth)).max(axis=0)
        returns.append(worth[0])
    return float(np.mean(returns))

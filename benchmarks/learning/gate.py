"""What the gate holds back in a pendulum run, and what it costs.

Sabotage: in a real run of configs/pendulum.yaml with the gate at its defaults, every fourth policy
from the 12th cycle on is spoilt on its way out of the learner: its sign is turned, it gives no
torque, or it gives full torque, in turn. Cost: steps to -200 with and without the gate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import median_steps
from lexci.core.policy import MEAN, Policy
from lexci.learn.modes import LearnerWithMemory

_SPOILS = ((-1, 0), (0, 0), (0, 9))  # a factor for the last layer, and an offset


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    cycles: int = 32
    cost_seeds: Sequence[int] = tuple(range(10, 20))


SHORT = Size(seeds=(0,), cycles=12, cost_seeds=(0,))


def sabotaged_run(folder: Path, settings: dict[str, Any], spoilt: Sequence[int]) -> Any:
    """The rows of its log. `spoilt` has the cycles whose policies are."""
    honest, spoils, published = LearnerWithMemory.policy, cycle(_SPOILS), []

    def policy(learner: Any, version: int = 0) -> Policy:
        made = honest(learner, version)
        published.append(version)
        if len(published) - 1 not in spoilt:
            return made
        head, (factor, offset) = made.heads[MEAN], next(spoils)
        head = replace(head, weight=head.weight * factor, bias=head.bias * factor + offset)
        return made.replace(heads={MEAN: head})

    with patch.object(LearnerWithMemory, "policy", policy):
        _train(folder, {"gate": {}, "validation": None, "stop.validation_return": None, **settings})
    return np.genfromtxt(folder / "log.csv", delimiter=",", names=True)


def measure(lab: Lab, size: Size) -> Result:
    spoilt = range(12, size.cycles + 1, 4)
    bad: list[float] = []
    others: list[float] = []
    for seed in size.seeds:
        settings = {"seed": seed, "stop.cycles": size.cycles}
        rows = sabotaged_run(lab.new_path("run"), settings, spoilt)
        for number, held in zip(rows["cycle"], rows["held_back"], strict=True):
            (bad if number in spoilt else others).append(held)
    figures = [
        Figure(f"sabotaged policies held back, of {len(bad)}", sum(bad), at_least=len(bad)),
        Figure(f"the learner's own held back, of {len(others)}", sum(others)),
    ]
    details = {}
    gates: dict[str, Any] = {"without the gate": None, "with it": {}}
    for name, gate in gates.items():
        runs = [_train(lab.new_path("run"), {"seed": s, "gate": gate}) for s in size.cost_seeds]
        steps = [r["steps"] if r["stop_reason"] == "validation_return" else None for r in runs]
        figures.append(Figure(f"median steps to -200 {name}", median_steps(steps)))
        details[name] = steps
    return Result(figures, details)


def _train(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    return lexci.train("pendulum", folder, overrides={"link.listen": "127.0.0.1:0", **settings})

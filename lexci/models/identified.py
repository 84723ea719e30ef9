"""A plant as `lexci identify` has found it: all that a simulation of it needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.spec import Spec
from lexci.models.dynamics import Dynamics
from lexci.models.regression import Regression
from lexci.models.structure import Series
from lexci.targets.matching import elements_of
from lexci.task.naming import name_at, unit_at


class Label(NamedTuple):
    name: str
    unit: str

    def amount(self, value: float, digits: int = 3) -> str:
        return f"{float(f'{value:.{digits}g}'):g} {self.unit}".strip()

    def span(self, low: float, high: float) -> str:
        """With as many digits as tell the two apart."""
        ratio = max(abs(low), abs(high)) / (high - low) if high > low else 1.0
        digits = 3 + max(int(np.log10(ratio)), 0)
        return f"{self._replace(unit='').amount(low, digits)} to {self.amount(high, digits)}"


def observed_labels(spec: Spec) -> list[Label]:
    return [Label(name_at(spec, at), unit_at(spec, at)) for at in range(spec.observation_size)]


def action_labels(spec: Spec) -> list[Label]:
    return [Label(value.shown, value.unit) for value in elements_of(spec.action)]


@dataclass(frozen=True)
class Roles:
    """Places in the flat observation. What is not predicted is replayed from the recordings."""

    predicted: tuple[int, ...]
    disturbances: tuple[int, ...]  # replayed, and acting on the plant

    def series(self, record: Series) -> Series:
        """What the dynamics see of a record. A measured load may show in the same step as its
        effect or a step before, so they get its value after the step."""
        outputs, actions = record
        return Series(
            outputs[:, list(self.predicted)],
            np.hstack([actions, outputs[1:, list(self.disturbances)]]),
        )


@dataclass(frozen=True, eq=False)
class IdentifiedPlant:
    spec: Spec
    episode_steps: int
    roles: Roles
    dynamics: Dynamics
    records: Sequence[Series]  # the flat observations and the applied actions
    reward: Regression | None  # of `reward_inputs`; None if the recordings have no reward

    @cached_property
    def series(self) -> list[Series]:
        return [self.roles.series(record) for record in self.records]

    @cached_property
    def residuals(self) -> Array:
        return self.dynamics.residuals(self.series)


def reward_inputs(before: Array, actions: Array, after: Array) -> Array:
    return np.hstack([before, actions, after])

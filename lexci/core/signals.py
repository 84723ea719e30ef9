"""One array of an observation or an action, with its bounds and names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lexci.core.action_parts import ActionPart
from lexci.core.arrays import Array
from lexci.core.errors import DataError


@dataclass(frozen=True, eq=False)
class Signal:
    """Bounds are float64 and have its shape."""

    name: str
    dtype: str
    low: Array
    high: Array
    labels: tuple[str, ...] = ()  # one for each element, or none
    units: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.low.shape != self.high.shape or not self.low.size:
            raise DataError(f"{self.name}: bounds of shapes {self.low.shape} and {self.high.shape}")
        if not np.all(self.low <= self.high):
            raise DataError(f"{self.name}: a lower bound is not at or below its upper bound")
        if {len(self.labels), len(self.units)} - {0, self.size}:
            raise DataError(f"{self.name}: needs {self.size} labels and units, or none")

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @cached_property
    def size(self) -> int:
        return self.low.size

    def label(self, element: int) -> str:
        return self.labels[element] if self.labels else f"{self.name}[{element}]"


def joined_action(
    signals: Sequence[Signal], parts: Sequence[ActionPart], labels: tuple[str, ...]
) -> Signal:
    """Several actions as one row of floats. `parts` are all that they consist of."""
    dtype = np.result_type("f4", *(part.dtype for part in parts if not part.is_discrete))
    low, high = np.hstack([[signal.low.ravel(), signal.high.ravel()] for signal in signals])
    return Signal("action", dtype.name, low, high, labels)

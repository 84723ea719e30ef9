"""What a flat action is made of: the parts of a dict, and the values that are discrete."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexci.core.arrays import Array


@dataclass(frozen=True)
class ActionPart:
    """An entry of a dict. Nested keys are joined with a slash. An integer dtype is discrete."""

    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_discrete(self) -> bool:
        return np.dtype(self.dtype).kind in "iu"

    @property
    def labels(self) -> list[str]:
        return [self.name] if self.size == 1 else [f"{self.name}[{n}]" for n in range(self.size)]


@dataclass(frozen=True)
class DiscreteValue:
    """One value of the flat action, which is a whole number from `first` on."""

    place: int
    first: int
    entries: slice  # those of its choices, among the logits and in the mask

    @property
    def count(self) -> int:
        return int(self.entries.stop - self.entries.start)


def part_name(signal: str) -> str:
    """For an action that a plant or a log has named. A slash would nest it."""
    return signal.replace("/", ".")


def as_dict(parts: Sequence[ActionPart], actions: Array) -> dict[str, Any]:
    """From a flat action, or from rows of them."""
    found: dict[str, Any] = {}
    stop = 0
    for part in parts:
        values, inner = actions[..., stop : (stop := stop + part.size)], found
        *path, key = part.name.split("/")
        for outer in path:
            inner = inner.setdefault(outer, {})
        values = values.astype(part.dtype).reshape((*actions.shape[:-1], *part.shape))
        inner[key] = values[()] if part.is_discrete else values
    return found


def as_flat(parts: Sequence[ActionPart], given: Mapping[str, Any], *rows: int) -> Array:
    """The opposite of `as_dict`. Raises LookupError, TypeError or ValueError for another form."""
    columns = []
    for part in parts:
        value: Any = given
        for key in part.name.split("/"):
            value = value[key]
        columns.append(np.array(value, np.float64).reshape(*rows, part.size))
    return np.concatenate(columns, axis=-1)

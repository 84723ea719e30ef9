"""A column of floats that keeps those in one byte each which came as uint8, such as pixels."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lexci.core.arrays import Array


class Packed(NamedTuple):
    dtype: Any  # of a row as it is read
    is_byte: Array  # for each of its values


class PackedColumn:
    """Is read and written by slots, like an array."""

    def __init__(self, capacity: int, kind: Packed) -> None:
        self._kind = kind
        edges = [0, *(np.flatnonzero(np.diff(kind.is_byte)) + 1).tolist(), len(kind.is_byte)]
        self._parts = [
            (slice(a, b), np.zeros((capacity, b - a), np.uint8 if kind.is_byte[a] else kind.dtype))
            for a, b in pairwise(edges)
        ]

    @property
    def nbytes(self) -> int:
        return sum(store.nbytes for _, store in self._parts)

    def __setitem__(self, slots: Array, rows: Array) -> None:
        for place, store in self._parts:
            store[slots] = rows[:, place]

    def __getitem__(self, slots: Array) -> Array:
        rows = np.empty((*slots.shape, len(self._kind.is_byte)), self._kind.dtype)
        for place, store in self._parts:
            rows[..., place] = store[slots]
        return rows

    def take(self, slots: Array, axis: int) -> Array:
        return self[slots]

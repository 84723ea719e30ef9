"""A column of flat inputs that holds uint8 values in one byte each, and each frame only once.

A frame is known by its content. So it does not matter which rows show it, or how they were made:
by n-step, HER, a history or a user's own step.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from lexci.core.arrays import Array

_VALUES_AT_A_TIME = 2**20


def parts(rows: int, width: int) -> Iterator[slice]:
    """Of so many rows, so that few pixels are floats at once."""
    count = max(1, _VALUES_AT_A_TIME // width)
    return (slice(start, min(start + count, rows)) for start in range(0, rows, count))


class _Frame:
    """Lives for as long as any row refers to it."""

    __slots__ = ("__weakref__", "pixels")

    def __init__(self, pixels: bytes) -> None:
        self.pixels = pixels


class Packed:
    """A kind of column. All columns of one kind share their frames."""

    def __init__(self, dtype: Any, is_byte: Array, frames: Sequence[slice] = ()) -> None:
        self.dtype = dtype  # of a row as it is read
        self.is_byte = is_byte  # for each of its values
        self.frames = frames  # their places in a row
        self._known: WeakValueDictionary[bytes, _Frame] = WeakValueDictionary()

    def frame(self, pixels: bytes) -> _Frame:
        return self._known.setdefault(pixels, _Frame(pixels))


class _FrameColumn:
    """Grows with the slots that are written, since an array of objects touches all its pages."""

    def __init__(self, capacity: int, size: int, kind: Packed) -> None:
        self._capacity, self._size, self._kind = capacity, size, kind
        self._blank = _Frame(bytes(size))
        self._frames = np.full(1, self._blank)

    def __setitem__(self, slots: Array, rows: Array) -> None:
        if (needed := int(slots.max(initial=0)) + 1) > len(self._frames):
            more = min(2 * needed, self._capacity) - len(self._frames)
            self._frames = np.append(self._frames, np.full(more, self._blank))
        self._frames[slots] = [self._kind.frame(row.tobytes()) for row in rows.astype(np.uint8)]

    def __getitem__(self, slots: Array) -> Array:
        pixels = b"".join([frame.pixels for frame in self._frames[slots.ravel()]])
        return np.frombuffer(pixels, np.uint8).reshape(*slots.shape, self._size)


class PackedColumn:
    """Is read and written by slots, like an array."""

    def __init__(self, capacity: int, kind: Packed) -> None:
        self._kind = kind
        starts = {frame.start for frame in kind.frames}
        changes = (np.flatnonzero(np.diff(kind.is_byte)) + 1).tolist()
        edges = {0, len(kind.is_byte), *changes, *starts, *(frame.stop for frame in kind.frames)}
        self._parts: list[tuple[slice, Any]] = [
            (slice(a, b), _FrameColumn(capacity, b - a, kind))
            if a in starts
            else (
                slice(a, b),
                np.zeros((capacity, b - a), np.uint8 if kind.is_byte[a] else kind.dtype),
            )
            for a, b in pairwise(sorted(edges))
        ]

    @property
    def nbytes(self) -> int:
        """Without the frames."""
        return sum(store.nbytes for _, store in self._parts if isinstance(store, np.ndarray))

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

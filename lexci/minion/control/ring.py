"""Carries the scope's rows from the control side to the link side. It lies in shared memory."""

import ctypes

import numpy as np

from lexci.core.arrays import Array

_CELLS = 2**17


class Ring(ctypes.Structure):
    """The writer never waits. It overwrites the oldest row, and the reader finds that out."""

    _fields_ = (
        ("watched", ctypes.c_bool),  # set by the reader
        ("written", ctypes.c_int64),  # whole rows, in all
        ("cells", ctypes.c_double * _CELLS),
    )

    def rows(self, width: int) -> Array:
        """Row number n is at n modulo their count."""
        return np.frombuffer(self.cells, count=_CELLS // width * width).reshape(-1, width)

    def read(self, start: int, width: int) -> tuple[int, Array]:
        """The number of the first row from `start` on that is still there, and a copy from it."""
        rows, stop = self.rows(width), self.written
        start = max(start, stop - len(rows))
        copied = rows[np.arange(start, stop) % len(rows)]
        # The writer has gone on during the copy, and may be half way through one more row.
        first = min(max(start, self.written + 1 - len(rows)), stop)
        return first, copied[first - start :]

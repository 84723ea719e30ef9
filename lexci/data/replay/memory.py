"""Replay memory: a ring of preallocated columns, sampled uniformly or by priority."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import LexciError
from lexci.core.learner import State
from lexci.data.replay.packed import Packed, PackedColumn, parts
from lexci.data.replay.sum_tree import SumTree

Columns = dict[str, Array]
Layout = Mapping[str, tuple[tuple[int, ...], Any]]  # a row's shape, and its dtype or Packed

LEAST_PRIORITY = 1e-6  # so that every row can still be drawn


@dataclass(frozen=True)
class Sample:
    columns: Columns  # copies
    serials: Array  # how many rows were added before each of these
    importance: Array  # corrects for prioritised sampling; at most 1


@contextmanager
def allocating(capacity: int) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ValueError):
        raise LexciError(
            f"a replay memory of {capacity:,} transitions does not fit; lower replay.capacity"
        ) from None


class ReplayMemory:
    """Uniform sampling. It has one owner: nothing here is locked."""

    def __init__(self, capacity: int, layout: Layout) -> None:
        self.capacity = capacity
        self.changes = 0  # counts them, for whoever keeps an index of the rows
        self._added = 0
        self._size = 0
        self._widest = max(math.prod(shape) for shape, _ in layout.values())
        with allocating(capacity):
            self.columns: dict[str, Any] = {
                name: PackedColumn(capacity, dtype)
                if isinstance(dtype, Packed)
                else np.zeros((capacity, *shape), dtype)
                for name, (shape, dtype) in layout.items()
            }

    def __len__(self) -> int:
        return self._size

    @property
    def added(self) -> int:
        """The rows so far, with those that were overwritten."""
        return self._added

    def add(self, columns: Columns, priorities: Array | None = None) -> None:
        rows = len(next(iter(columns.values())))
        kept = min(rows, self.capacity)
        self.changes += 1
        self._added += rows
        self._size = min(self._size + rows, self.capacity)
        slots = self._newest_slots(kept)
        for part in parts(kept, self._widest):
            given = slice(rows - kept + part.start, rows - kept + part.stop)
            for name, store in self.columns.items():
                store[slots[part]] = columns[name][given]
        self._on_add(slots, None if priorities is None else priorities[rows - kept :])

    def share_rows(self, other: "ReplayMemory") -> None:
        """Keep only weights of its own. Both must then get the same rows, in the same order."""
        self.columns = other.columns | {"weights": self.columns["weights"]}

    def slots(self, fractions: Array) -> Array:
        """Where the rows lie that are these fractions of the way from the oldest to the newest."""
        ages = (fractions * self._size).astype(np.int64)
        return (self._added - self._size + ages) % self.capacity

    def filled_slots(self) -> Array:
        """From the oldest row to the newest."""
        return self._newest_slots(self._size)

    def take(self, slots: Array) -> Columns:
        return {name: store.take(slots, axis=0) for name, store in self.columns.items()}

    def state(self) -> State:
        return State({}, {"added": self._added})

    def clear(self, state: State | None = None, rows_to_come: int = 0) -> None:
        """Empty it. With a state, the rows to come land in the slots where they were then."""
        self._added = max(0, state.values["added"] - rows_to_come) if state else 0
        self._size = 0
        self.changes += 1

    def restore(self, state: State) -> None:
        """After the same rows have been added again, bring back their priorities."""

    def _newest_slots(self, rows: int) -> Array:
        return np.arange(self._added - rows, self._added) % self.capacity

    def _on_add(self, slots: Array, priorities: Array | None) -> None:
        pass


class PrioritizedMemory(ReplayMemory):
    """Proportional prioritised replay (Schaul et al., 2016), with stratified draws."""

    def __init__(self, capacity: int, layout: Layout, alpha: float) -> None:
        super().__init__(capacity, layout)
        self.alpha = alpha
        with allocating(capacity):
            self.tree = SumTree(capacity)

    @property
    def newest_slot(self) -> int:
        return (self._added - 1) % self.capacity

    def sample(self, fractions: Array, beta: float = 1.0) -> Sample:
        """One row from each of as many equal shares of the total priority."""
        slots = self.tree.find((np.arange(len(fractions)) + fractions) / len(fractions))
        weights = self.tree.leaves.take(slots)
        if not weights.all():  # rounding at the very end of the total led past the last row
            slots[weights == 0] = self.newest_slot
            weights = self.tree.leaves.take(slots)
        newest = self._added - 1
        serials = newest - (newest - slots) % self.capacity
        importance = ((weights.min() / weights) ** beta).astype(np.float32)
        return Sample(self.take(slots), serials, importance)

    def update_priorities(self, serials: Array, priorities: Array) -> None:
        """Updates for rows that were overwritten since, and those not finite, are dropped."""
        good = (serials >= self._added - self._size) & np.isfinite(priorities)
        if not good.all():
            serials, priorities = serials[good], priorities[good]
        self.tree.set(serials % self.capacity, self._weights(priorities))

    def state(self) -> State:
        weights = self.tree.leaves.take(self.filled_slots())
        return State({"weights": weights}, {"added": self._added, "alpha": self.alpha})

    def clear(self, state: State | None = None, rows_to_come: int = 0) -> None:
        super().clear(state, rows_to_come)
        self.tree = SumTree(self.capacity)

    def restore(self, state: State) -> None:
        """They start afresh if rows are missing, or the state is of another kind of memory."""
        if state.values["added"] == self._added and state.values.get("alpha") == self.alpha:
            weights = state.arrays["weights"]
            rows = min(len(weights), self._size)  # the capacity may have changed
            self.tree.set(self._newest_slots(rows), weights[len(weights) - rows :])

    def _on_add(self, slots: Array, priorities: Array | None) -> None:
        # The highest now, not the highest ever: one wild error must not mark all later rows.
        highest = self.tree.leaves[: self._added].max(initial=0.0) or 1.0
        given = np.full(len(slots), np.nan) if priorities is None else self._weights(priorities)
        self.tree.set(slots, np.where(np.isnan(given), highest, given))

    def _weights(self, priorities: Array) -> Array:
        floored: Array = np.maximum(priorities, LEAST_PRIORITY, dtype=np.float64)
        return floored**self.alpha

"""Replay memory whose items are whole episodes, fragments as they arrived, or sequences.

Each step is stored once, in the same ring as single steps are. The items are an index into that,
which depends only on what the ring holds now. So a resumed run has the same items.
"""

from typing import NamedTuple

import numpy as np

from lexci.config.replay import Replay
from lexci.core.arrays import Array
from lexci.core.learner import State
from lexci.data.postprocess.places import in_order, ranges
from lexci.data.replay.memory import LEAST_PRIORITY, Columns, Layout, ReplayMemory, allocating
from lexci.data.replay.sum_tree import SumTree


class _Items(NamedTuple):
    """A position counts along `slots`. Both `starts` and `stops` rise."""

    slots: Array  # of all steps that are held, with those of an item side by side
    leads: Array  # the position at which each item's burn-in starts
    starts: Array
    stops: Array


class UnitMemory(ReplayMemory):
    """Its layout has the columns of `place_layout`. A position is valid until the next `add`."""

    def __init__(self, settings: Replay, layout: Layout) -> None:
        super().__init__(settings.capacity, layout)
        self._settings = settings
        with allocating(self.capacity):
            self._priorities = np.zeros(self.capacity * settings.prioritized, np.float32)
        self._indexed_at = -1

    def __len__(self) -> int:
        return len(self._index().slots)

    @property
    def items(self) -> int:
        return len(self._index().starts)

    def choose(self, fractions: Array, beta: float) -> tuple[Array, Array]:
        """An item for each uniform fraction, and its importance weight."""
        count = self.items
        if not self._settings.prioritized:
            return (fractions * count).astype(np.int64), np.ones(len(fractions), np.float32)
        items = self._tree.find((np.arange(len(fractions)) + fractions) / len(fractions))
        items = np.minimum(items, count - 1)  # rounding can lead past the last
        weights = self._tree.leaves.take(items)
        return items, ((weights.min() / weights) ** beta).astype(np.float32)

    def slots_at(self, positions: Array) -> Array:
        slots: Array = self._index().slots[positions]
        return slots

    def one_step_of(self, items: Array, fractions: Array) -> tuple[Array, Columns]:
        """Of each item, the step so far into it: its position, and its row."""
        slots, _, starts, stops = self._index()
        positions = starts[items] + (fractions * (stops[items] - starts[items])).astype(np.int64)
        return positions, self.take(slots[positions])

    def padded(self, items: Array) -> tuple[Array, Columns]:
        """Columns of shape (items, steps, ...): burn-in, the item's own steps, those that its last
        transition spans, then zeros.

        The column `mask` marks the item's own steps, and the positions are theirs. `history` has
        the inputs, and one more: the next ones of the last transition.
        """
        slots, leads, starts, stops = self._index()
        leads, starts, stops = leads[items, None], starts[items, None], stops[items, None]
        ends = stops - 1 + self.columns["spans"][slots[stops - 1]]
        positions = leads + np.arange((ends - leads).max(initial=0))
        columns = self.take(slots[np.minimum(positions, ends - 1)])
        for values in columns.values():
            values[positions >= ends] = 0
        columns["mask"] = (positions >= starts) & (positions < stops)
        history, each = np.pad(columns["inputs"], ((0, 0), (0, 1), (0, 0))), np.c_[: len(items)]
        history[each, ends - leads] = columns["next_inputs"][each, stops - 1 - leads]
        return positions[columns["mask"]], columns | {"history": history}

    def update_priorities(self, positions: Array, priorities: Array) -> None:
        """Of steps. Every item that has one of them gets its new mean."""
        slots, _, starts, stops = self._index()
        good = np.isfinite(priorities)
        positions = positions[good]
        self._priorities[slots[positions]] = np.maximum(priorities[good], LEAST_PRIORITY)
        first, last = (ends.searchsorted(positions, "right") for ends in (stops, starts))
        self._weigh(np.unique(ranges(first, last - first)))

    def state(self) -> State:
        state = super().state()
        if self._settings.prioritized:
            state.arrays["priorities"] = self._priorities.take(self.filled_slots())
        return state

    def restore(self, state: State) -> None:
        saved, is_whole = state.arrays.get("priorities"), state.values["added"] == self._added
        if self._settings.prioritized and saved is not None and is_whole:
            rows = min(len(saved), self._size)  # the capacity may have changed
            self._priorities[self._newest_slots(rows)] = saved[len(saved) - rows :]
            self.changes += 1

    def clear(self, state: State | None = None, rows_to_come: int = 0) -> None:
        super().clear(state, rows_to_come)
        self._priorities = np.zeros(len(self._priorities), np.float32)

    def _on_add(self, slots: Array, priorities: Array | None) -> None:
        if self._settings.prioritized:
            highest = self._priorities[: self._added].max(initial=0.0) or 1.0
            given = np.full(len(slots), np.nan) if priorities is None else priorities
            given = np.where(np.isnan(given), highest, given)
            self._priorities[slots] = np.maximum(given, LEAST_PRIORITY)

    def _index(self) -> _Items:
        if self._indexed_at != self.changes:
            slots = self.filled_slots()
            begins = self.columns["begins"][slots]
            if self._settings.unit == "sequences":
                begins[:1] = True
                self._items = self._sequences(slots, begins)
            else:
                # What is left of the oldest goes too.
                starts = np.flatnonzero(begins)
                first = starts[0] if len(starts) else len(slots)
                slots, starts = slots[first:], starts - first
                self._items = _Items(slots, starts, starts, np.append(starts, len(slots))[1:])
            self._indexed_at = self.changes
            if self._settings.prioritized and (count := len(self._items.starts)):
                self._tree = SumTree(count)
                self._weigh(np.arange(count))
        return self._items

    def _sequences(self, slots: Array, begins: Array) -> _Items:
        episodes, steps = (self.columns[name][slots] for name in ("episodes", "steps"))
        order, run_starts = in_order(begins, episodes, steps)
        slots = slots[order]
        run_stops = np.append(run_starts, len(slots))[1:]
        # Sequences start at multiples of the stride in their episode, so eviction moves none.
        shape = self._settings.sequence
        stride = shape.length - shape.overlap
        origins = run_starts - steps[order[run_starts]] % stride
        counts = np.maximum(1, -(-(run_stops - origins - shape.overlap) // stride))
        starts = np.repeat(origins, counts) + stride * ranges(np.zeros_like(counts), counts)
        low, high = np.repeat(run_starts, counts), np.repeat(run_stops, counts)
        stops, starts = np.minimum(starts + shape.length, high), np.maximum(starts, low)
        return _Items(slots, np.maximum(starts - shape.burn_in, low), starts, stops)

    def _weigh(self, items: Array) -> None:
        if len(items):
            slots, _, starts, stops = self._items
            sizes = stops[items] - starts[items]
            steps = self._priorities[slots[ranges(starts[items], sizes)]].astype(np.float64)
            means = np.add.reduceat(steps, np.cumsum(sizes) - sizes) / sizes
            self._tree.set(items, means**self._settings.alpha)

"""Replay memories that hold the same moments, and draw the same ones for each update.

A moment is one step of the whole target. Each memory has its own policy's rows of it: one for each
of its agents that acted then, and their relabelled copies.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lexci.config.replay import Replay
from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.learner import State
from lexci.core.spec import Spec
from lexci.data.replay.buffer import ByPriority, ReplayBuffer, Rows

_MOMENTS = "moments"  # an extra column
_STREAM = 4  # keeps these draws apart from the learners' own


class Lockstep:
    """The draws that the memories share. They follow from the seed and the update's number."""

    def __init__(self, seed: int, batch_size: int) -> None:
        """`batch_size` is the largest. A smaller minibatch takes the first of the moments."""
        self._seed, self._batch_size = seed, batch_size
        self.memories: list[LockstepBuffer] = []

    def ages(self, first_update: int, updates: int) -> Array:
        """(updates, batch size): how many moments before the newest each drawn one lies."""
        bits = np.random.PCG64([self._seed, _STREAM]).advance(first_update * self._batch_size)
        fractions = np.random.Generator(bits).random((updates, self._batch_size))
        return (fractions * min(each.held for each in self.memories)).astype(np.int64)


class LockstepBuffer(ReplayBuffer):
    """All memories of one `Lockstep` must get every upload, in one order, through `stamped`.

    Of several rows of a drawn moment it takes one by chance. Where it has none, because its agents
    had left, it takes any row of its own instead, so that a minibatch keeps its size.
    """

    def __init__(self, lockstep: Lockstep, spec: Spec, settings: Replay, **options: Any) -> None:
        super().__init__(spec, settings, **options)
        self._lockstep, self.updates = lockstep, 0  # those that it has drawn for
        lockstep.memories.append(self)
        self._forget_moments()

    @property
    def held(self) -> int:
        """The number of moments, back from the newest, that it has not begun to forget."""
        is_full = len(self.steps) == self.steps.capacity
        return self._clock - (int(self._moments[0]) if is_full else 0)

    def stamped(self, batch: Batch, first_step: int, steps: int) -> Batch:
        """The rows of the next upload, which has so many steps of the whole target."""
        own = np.arange(len(batch)) if batch.steps is None else batch.steps - first_step
        moments = self._clock + np.clip(own, 0, steps - 1).astype(np.int64)
        self._clock += steps
        return replace(batch, extras=batch.extras | {_MOMENTS: moments})

    def add(self, batch: Batch, demonstrated: bool = False) -> None:
        super().add(batch, demonstrated)
        if not demonstrated:
            self._index([batch.extras[_MOMENTS]])
        # One that was empty has sat out some updates.
        self.updates = max(each.updates for each in self._lockstep.memories)

    def state(self) -> State:
        state = super().state()
        return State(state.arrays, state.values | {"lockstep_updates": self.updates})

    def refill(
        self, batches: Iterable[Batch], rows: int, state: State | None, demonstrated: bool = False
    ) -> None:
        if demonstrated:
            super().refill(batches, rows, state, demonstrated)
            return
        self._forget_moments()  # before the batches are made and stamped
        self.updates = state.values["lockstep_updates"] if state else self.updates
        moments: list[Array] = [np.empty(0, np.int64)]

        def noted() -> Iterator[Batch]:
            for batch in batches:
                moments.append(batch.extras[_MOMENTS])
                yield batch

        super().refill(noted(), rows, state)
        self._index(moments)

    def minibatches(self, fractions: Array, *others: Any) -> Iterator[Rows | ByPriority]:
        ages = self._lockstep.ages(self.updates, len(fractions))[:, : fractions.shape[1]]
        self.updates += len(fractions)
        if size := len(self.steps):
            wanted = self._clock - 1 - ages
            first, last = (self._moments.searchsorted(wanted, side) for side in ("left", "right"))
            chosen = np.minimum(first + (fractions * (last - first)).astype(np.int64), size - 1)
            places = self._serials[chosen] - (self.steps.added - size)
            fractions = np.where(first < last, (places + 0.5) / size, fractions)
        return super().minibatches(fractions, *others)

    def _forget_moments(self) -> None:
        self._clock = 0  # the moments so far
        # Of each row that it holds, in the order of the moments: which, and its serial number.
        self._moments = self._serials = np.empty(0, np.int64)

    def _index(self, parts: list[Array]) -> None:
        """The moments of the rows that were added last."""
        new, added = np.concatenate(parts), self.steps.added
        order = np.argsort(new, kind="stable")
        serials = np.concatenate([self._serials, added - len(new) + order])
        kept = serials >= added - len(self.steps)
        self._moments = np.concatenate([self._moments, new[order]])[kept]
        self._serials = serials[kept]

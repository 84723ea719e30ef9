"""A learner, and the memory that stands beside it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.errors import UsageError
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.spec_map import SpecMap

Metrics = dict[str, float]  # `updates`, and the means over those


@dataclass
class State:
    """Something's whole state: arrays, and values that JSON can hold."""

    arrays: dict[str, Array]
    values: dict[str, Any]

    def arrays_of(self, part: str) -> dict[str, Array]:
        """The opposite of `arrays_as`."""
        own = (name for name in self.arrays if name.startswith(f"{part}."))
        return {name.removeprefix(f"{part}."): self.arrays[name] for name in own}

    def arrays_as(self, part: str) -> dict[str, Array]:
        """Named for their place in a larger state."""
        return {f"{part}.{name}": values for name, values in self.arrays.items()}


@dataclass(frozen=True)
class Advice:
    """What a learner with a model of the plant expects of its newest policy."""

    objection: str = ""  # why that must not reach the bench
    excitation: float | None = None  # enough to learn from beside it, as exploration's sigma


class Learner(Protocol):
    """Reads the memory that it was made with, and never writes to it.

    A subclass must write `updates` and the first four methods. The others have defaults.
    """

    updates_at_a_time: int = 1  # between two looks at anything else

    @property
    def updates(self) -> int: ...

    def train_on_given_batch(self, batch: Batch, *, epochs: int) -> Metrics: ...

    def policy(self, version: int = 0) -> Policy: ...

    def state(self) -> State:
        """A copy of all that decides what it does next, random generators included."""

    def restore(self, state: State, networks_only: bool = False) -> None:
        """`networks_only` takes back weights and optimisers, but no counter or random state."""

    def train_on_replay_memory(self, updates: int = 1) -> Metrics:
        raise UsageError(f"{type(self).__name__} trains on given batches only")

    def observe(self, batch: Batch) -> None:
        """A batch went into the memory, and was not given to it first."""
        return

    def forget(self) -> None:
        """Some of the data was bad. It is about to observe all that remains, once more."""
        return

    def divergence(self) -> str | None:
        """Why the learner is unfit to publish, or None."""
        finite = all(np.isfinite(values).all() for values in self.state().arrays.values())
        return None if finite else "its weights are no longer finite"

    def advice(self) -> Advice:
        return Advice()

    def start_from(self, policy: Policy, earlier: State | None) -> bool:
        """Take this actor and, if they fit, the critics of its run's state. Returns whether so."""
        raise UsageError(f"is set, but {type(self).__name__} cannot start from a policy")

    def carried_state(self, earlier: State, found: SpecMap) -> State | None:
        """What `start_from` can use of a state under the map's old spec."""
        return None

    @staticmethod
    def check_start(policy: Policy, spec: Spec, settings: Any) -> None:
        """Raise now what `start_from` would, before a minion starts."""
        return

    @staticmethod
    def prepare(settings: Any, spec: Spec | None = None) -> None:
        """The slow part of making one, while the minions start.

        `settings` is the `algorithm`. `spec` is None until a minion has told it.
        """
        return


class Memory(Protocol):
    """Holds what a learner draws from. A checkpoint leaves out the rows, since the log has them."""

    def __len__(self) -> int: ...

    def add(self, batch: Batch, demonstrated: bool = False) -> None: ...

    def state(self) -> State:
        """What it holds beyond the batches that went in."""
        return State({}, {})

    def refill(
        self, batches: Iterable[Batch], rows: int, state: State | None, demonstrated: bool = False
    ) -> None:
        """Replace its ordinary rows, or its demonstrations, by `batches` of `rows` rows in all.

        With the `state` of a memory that held just these, it comes back exactly. Without one,
        priorities start afresh.
        """

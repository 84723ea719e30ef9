"""What a schedule needs of a learner."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.policy import Policy

Metrics = dict[str, float]


@dataclass
class State:
    """Something's whole state: arrays, and values that JSON can hold."""

    arrays: dict[str, Array]
    values: dict[str, Any]


class Learner(Protocol):
    updates_at_a_time: int  # between two looks at anything else

    @property
    def updates(self) -> int: ...

    def train_on_given_batch(
        self, batch: Batch, add_to_memory: bool = True, epochs: int = 1
    ) -> Metrics: ...

    def train_on_replay_memory(self, updates: int = 1) -> Metrics: ...

    def add_to_replay_memory(self, batch: Batch) -> None: ...

    def get_replay_memory_size(self) -> int: ...

    def policy(self, version: int = 0) -> Policy: ...

    def divergence(self) -> str | None:
        """Why the learner is unfit to publish, or None."""

    def state(self) -> State:
        """A copy of everything but the replay memory."""

    def restore(self, state: State, networks_only: bool = False) -> None:
        """`networks_only` takes back weights and optimisers, but no counter or random state."""

    def memory_state(self) -> State:
        """What the replay memory holds beyond the batches that went in."""

    def refill_memory(self, batches: Iterable[Batch], rows: int, state: State | None) -> None:
        """Replace the memory by `batches`, which have `rows` rows in all.

        With the `memory_state` of a memory that held just these, it comes back exactly. Without
        one, priorities start afresh and the scaling is measured again.
        """


class LearnerOfMembers(Learner, Protocol):
    """What a run with an `ensemble` needs besides."""

    def policy(self, version: int = 0, member: int = 0) -> Policy: ...


class LearnerOfDemonstrations(Learner, Protocol):
    """What a run with a `replay.demonstration_share` needs besides."""

    def add_demonstrations(self, batch: Batch) -> None: ...

    def refill_demonstrations(self, batches: Iterable[Batch], state: State | None) -> None:
        """After `refill_memory`, and with the same state."""

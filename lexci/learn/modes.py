"""Joins a learner and its memory, for the three modes: normal, given batch and replay only."""

from collections.abc import Iterable, Iterator

from lexci.core.batch import Batch
from lexci.core.errors import LexciError, UsageError
from lexci.core.learner import Learner, Memory, Metrics, State
from lexci.core.policy import Policy
from lexci.learn.arguments import check_given_batch_options, require_count


class LearnerWithMemory:
    """What a master trains. Each training method returns the means of its updates' metrics."""

    def __init__(self, learner: Learner, memory: Memory) -> None:
        self.learner, self.memory = learner, memory
        self.updates_at_a_time = learner.updates_at_a_time
        self.state, self.restore = learner.state, learner.restore
        self.divergence, self.start_from = learner.divergence, learner.start_from
        self.advice, self.carried_state = learner.advice, learner.carried_state
        self.memory_state = memory.state

    @property
    def updates(self) -> int:
        return self.learner.updates

    def policy(self, version: int = 0) -> Policy:
        """The actor as it is now. Later training does not change the result."""
        return self.learner.policy(version)

    def train_on_given_batch(
        self, batch: Batch, add_to_memory: bool = True, epochs: int = 1
    ) -> Metrics:
        """Train on this batch alone; then store it, if asked."""
        check_given_batch_options(add_to_memory, epochs)
        metrics = self.learner.train_on_given_batch(batch, epochs=epochs)
        if add_to_memory:
            self.memory.add(batch)
        return metrics

    def train_on_replay_memory(self, updates: int = 1) -> Metrics:
        """Train on the memory alone."""
        require_count("updates", updates)
        if updates and not len(self.memory):
            raise LexciError("the replay memory is empty; add a batch first")
        return self.learner.train_on_replay_memory(updates)

    def add_to_replay_memory(self, batch: Batch) -> None:
        self.memory.add(batch)
        self.learner.observe(batch)

    def add_demonstrations(self, batch: Batch) -> None:
        """Store it apart, for the `demonstration_share` of each minibatch."""
        self.memory.add(batch, demonstrated=True)
        self.learner.observe(batch)

    def get_replay_memory_size(self) -> int:
        """The number of transitions that the memory holds now, demonstrations included."""
        return len(self.memory)

    def refill_memory(
        self, batches: Iterable[Batch], rows: int, state: State | None, demonstrated: bool = False
    ) -> None:
        """Demonstrations come last. Without a state, the learner measures the data afresh."""
        if state is None and not demonstrated:
            self.learner.forget()
        self.memory.refill(batches if state else self._observed(batches), rows, state, demonstrated)

    def _observed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield batch
            self.learner.observe(batch)


class NoMemory(Memory):
    """An on-policy learner's."""

    def __len__(self) -> int:
        return 0

    def add(self, batch: Batch, demonstrated: bool = False) -> None:
        raise UsageError("an on-policy learner has no replay memory")

    def refill(self, *_: object, **__: object) -> None:
        return

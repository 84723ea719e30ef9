"""A memory for learners that read whole episodes in order, such as those that fit a model."""

from collections import deque
from collections.abc import Iterable

from lexci.core.batch import Batch, join_batches
from lexci.core.checks import check_batch
from lexci.core.learner import Memory, State
from lexci.core.spec import Spec
from lexci.data.postprocess.places import episodes_in


class EpisodeMemory(Memory):
    """Keeps the newest `capacity` steps as they came: named signals in physical units."""

    def __init__(self, spec: Spec, capacity: int) -> None:
        self._spec, self._capacity = spec, capacity
        self._batches: deque[Batch] = deque()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def episodes(self) -> list[Batch]:
        """Oldest first; see `episodes_in`. Each call copies them."""
        return episodes_in(join_batches(list(self._batches))) if self._size else []

    def add(self, batch: Batch, demonstrated: bool = False) -> None:
        check_batch(batch, self._spec)
        self._batches.append(batch)
        self._size += len(batch)
        while (excess := self._size - self._capacity) > 0:
            oldest = self._batches.popleft()
            self._size -= min(excess, len(oldest))
            if excess < len(oldest):
                self._batches.appendleft(oldest.take(slice(excess, None)))

    def refill(
        self, batches: Iterable[Batch], rows: int, state: State | None, demonstrated: bool = False
    ) -> None:
        self._batches, self._size = deque(), 0
        for batch in batches:
            self.add(batch)

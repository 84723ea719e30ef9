"""Observers follow a run and keep files of their own. They never change the run."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from lexci.core.episode import Episode, Kind
from lexci.master.scheduling.progress import Progress

log = logging.getLogger(__name__)

Row = Mapping[str, float | None]


@dataclass(frozen=True)
class Outcome:
    """Of a cycle of training, or of a round of validation."""

    kind: Kind
    row: Row
    episodes: Callable[[], list[Episode]]  # reads them from the log


class Observer(Protocol):
    title: str  # of its files, for a warning

    def begin(self, progress: Progress) -> None:
        """The run goes on from these counters, and whatever came after them will come again."""

    def observe(self, outcome: Outcome) -> None: ...


class Observers:
    """A disk that refuses an observer's files costs their rows, never the run."""

    def __init__(self, observers: Sequence[Observer], progress: Progress) -> None:
        self._observers, self._warned = observers, set[str]()
        self._tell(lambda observer: observer.begin(progress))

    def observe(self, outcome: Outcome) -> None:
        self._tell(lambda observer: observer.observe(outcome))

    def _tell(self, call: Callable[[Observer], None]) -> None:
        for observer in self._observers:
            try:
                call(observer)
            except OSError as error:
                if observer.title not in self._warned:
                    log.warning("cannot write %s: %s", observer.title, error.strerror)
                self._warned.add(observer.title)

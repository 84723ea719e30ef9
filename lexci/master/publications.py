"""Remembers when each recent policy was published, to tell how far it lags behind the learner."""

_KEPT = 10_000


class Publications:
    def __init__(self) -> None:
        self._updates: dict[int, int] = {}  # by version, oldest first

    def note(self, version: int, updates: int) -> None:
        self._updates[version] = updates
        if len(self._updates) > _KEPT:
            del self._updates[next(iter(self._updates))]

    def lag(self, version: int, updates: int) -> int | None:
        """The updates since then. None for a version that is not known."""
        return updates - self._updates[version] if version in self._updates else None

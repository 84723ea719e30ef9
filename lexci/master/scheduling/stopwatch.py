"""Adds up the time for which something holds."""

import time


class Stopwatch:
    """One thread at a time may set it, and any may read."""

    def __init__(self) -> None:
        self._state: tuple[float, float | None] = 0.0, None  # the earlier seconds, and since when

    def set(self, runs: bool) -> None:
        self._state = self.seconds, time.monotonic() if runs else None

    @property
    def seconds(self) -> float:
        earlier, since = self._state
        return earlier if since is None else earlier + time.monotonic() - since

"""Minions as processes on this machine."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from lexci.core.errors import LexciError
from lexci.fleet.child import Child, start_minion

log = logging.getLogger(__name__)

_RESTARTS = 100


class LocalFleet:
    """Each has its spool and its output under `folder`, and stops when this process ends."""

    def __init__(self, minions: Mapping[str, Sequence[str]], folder: Path, hardware: bool) -> None:
        """`minions` has each one's arguments. A killed simulator is started again."""
        self._minions = minions
        self._folder = folder
        self._hardware = hardware
        self._restarts = 0 if hardware else _RESTARTS
        self._failure: LexciError | None = None
        self._processes = {name: start_minion(name, minions[name], folder) for name in minions}

    def check(self, others_connected: bool) -> None:
        """Raise if the last local minion has failed and nobody else is there to work."""
        for name, process in list(self._processes.items()):
            if (status := process.poll()) is None:
                continue
            self._stop(process, 0)
            del self._processes[name]
            if process.was_killed and self._restarts:
                how = f"by signal {-status}" if status < 0 else f"with status {status}"
                log.warning("%s was killed %s and is started again", name, how)
                self._restarts -= 1
                self._processes[name] = start_minion(name, self._minions[name], self._folder)
            elif status:
                self._failure = process.failure()
                if self._processes or others_connected:
                    log.warning("%s has ended: %s", name, self._failure)
        if self._failure and not self._processes and not others_connected:
            raise self._failure

    def close(self, patience: float) -> None:
        """Ask them to stop, and kill those that have not within `patience` seconds."""
        deadline = time.monotonic() + patience
        for process in self._processes.values():
            process.ask_to_stop()
        for process in self._processes.values():
            self._stop(process, deadline - time.monotonic())

    def _stop(self, process: Child, patience: float) -> None:
        process.stop(patience)
        if not self._hardware:  # what a driver has started may be what keeps the bench safe
            process.kill_leftovers()

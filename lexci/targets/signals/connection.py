"""An open driver, with the thread that keeps its plant at rest."""

import threading
import time
from collections.abc import Callable

from lexci.core.errors import DataError
from lexci.targets.signals.driver import (
    Driver,
    close_quietly,
    fault,
    inbox_of,
    open_checked,
    read_values,
)
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Settings


class Connection:
    """While the plant rests, a thread repeats the safe state, as an ECU or a PLC expects.

    It never repeats anything else: when the control loop hangs, the plant's watchdog must notice.
    """

    def __init__(self, phases: Phases, open_driver: Callable[[], Driver], beats: int = 0) -> None:
        self.beats = beats  # the writes that have succeeded, so that no other moves the heartbeat
        self._lock = threading.Lock()
        self._is_resting = True
        self._closing = threading.Event()
        self._driver, self.phases = open_checked(phases, open_driver)
        self.inbox = inbox_of(self._driver, self.phases, self._poll)
        self._thread = threading.Thread(target=self._repeat_safe_state, daemon=True)
        self._thread.start()

    def send(self, settings: Settings) -> None:
        """Signals that are not among the settings have their safe values."""
        with self._lock:
            self._is_resting = not settings
            self._write(settings)

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            self._thread.join()
            close_quietly(self._driver)

    def _write(self, settings: Settings) -> None:
        values = {**self.phases.safe, **settings}
        if heartbeat := self.phases.heartbeat:
            values[heartbeat.key] = heartbeat.value(self.beats)
        try:
            self._driver.write(values)
        except Exception as error:
            raise fault(self.phases, "cannot be written to", error) from None
        self.beats += 1

    def _poll(self) -> Settings:
        with self._lock:
            return read_values(self._driver, self.phases)

    def _repeat_safe_state(self) -> None:
        due = 0.0
        try:
            while not self._closing.wait(max(due - time.perf_counter(), 0)):
                due = time.perf_counter() + self.phases.send_cycle
                if self._is_resting:  # so that a step never waits for this thread
                    with self._lock:
                        if self._is_resting:
                            self._write({})
                # On a slow line too, others must get their turn at the lock.
                due = max(due, time.perf_counter() + self.phases.send_cycle / 2)
        except DataError as error:
            self.inbox.break_off(str(error))

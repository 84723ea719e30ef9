"""An open driver, with the thread that keeps its plant at rest."""

import contextlib
import threading
import time
from collections.abc import Callable

from lexci.core.errors import DataError, LexciError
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

_RECONNECT_PAUSE = 1.0  # seconds


class Connection:
    """While the plant rests, a thread repeats the safe state, as an ECU or a PLC expects.

    It never repeats anything else: when the control loop hangs, the plant's watchdog must notice.
    If the plant is lost at rest, the thread goes on with a new driver when it is back. The inbox
    stays broken off, so no episode begins on this connection.
    """

    def __init__(self, phases: Phases, open_driver: Callable[[], Driver], beats: int = 0) -> None:
        self.beats = beats  # the writes that have succeeded, so that no other moves the heartbeat
        self._open_driver = open_driver
        self._lock = threading.Lock()
        self._is_resting = True
        self._lost = ""  # why the driver is closed
        self._closing = threading.Event()
        self._driver, self.phases = open_checked(phases, open_driver)
        self.inbox = inbox_of(self._driver, self.phases, self._poll)
        try:
            self._write({})  # here, so that a plant that takes no write does not count as open
        except BaseException:
            close_quietly(self._driver)
            raise
        self._thread = threading.Thread(target=self._keep_at_rest, daemon=True)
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
            if not self._lost:
                close_quietly(self._driver)

    def _write(self, settings: Settings) -> None:
        if self._lost:
            raise DataError(self._lost)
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
            if self._lost:
                raise DataError(self._lost)
            return read_values(self._driver, self.phases)

    def _keep_at_rest(self) -> None:
        due = time.perf_counter() + self.phases.send_cycle
        while not self._closing.wait(max(due - time.perf_counter(), 0)):
            due = time.perf_counter() + self.phases.send_cycle
            if self._is_resting and not self._repeat_safe_state():  # a step never waits for this
                self.inbox.break_off(self._lost)
                close_quietly(self._driver)
                self._reconnect()
            # On a slow line too, others must get their turn at the lock.
            due = max(due, time.perf_counter() + self.phases.send_cycle / 2)

    def _repeat_safe_state(self) -> bool:
        with self._lock:
            try:
                if self._is_resting:
                    self._write({})
            except DataError as error:
                self._lost = str(error)
        return not self._lost

    def _reconnect(self) -> None:
        while self._lost and not self._closing.wait(_RECONNECT_PAUSE):
            with contextlib.suppress(LexciError):
                driver, phases = open_checked(self.phases, self._open_driver)
                with self._lock:  # a PLC that was loaded anew may have other numbers for names
                    self._driver, self.phases, self._lost = driver, phases, ""

"""The seam for drivers, and an open one with the thread that keeps its plant at rest."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from lexci.core.errors import DataError, describe
from lexci.targets.signals.inbox import Inbox
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Settings


class Driver(Protocol):
    """Moves values to and from hardware, by `Quantity.key`. It gets one call at a time.

    Its method `read()` asks the plant and returns the signals; one that it leaves out grows stale.
    If the plant sends unasked, the driver has an `Inbox` as `inbox` instead, and fills that.
    """

    def write(self, values: Settings) -> None:
        """A value for every signal under `safe`."""

    def close(self) -> None: ...


class Connection:
    """While the plant rests, a thread repeats the safe state, as an ECU or a PLC expects.

    It never repeats anything else: when the control loop hangs, the plant's watchdog must notice.
    """

    def __init__(self, phases: Phases, open_driver: Callable[[], Driver]) -> None:
        self._phases = phases
        self._lock = threading.Lock()
        self._is_resting = True
        self._closing = threading.Event()
        with self._blamed("does not open"):
            self._driver = open_driver()
        self.inbox: Inbox = getattr(self._driver, "inbox", None) or Inbox(phases, self._poll)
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
            with contextlib.suppress(Exception):  # it may be unplugged
                self._driver.close()

    def _write(self, settings: Settings) -> None:
        with self._blamed("cannot be written to"):
            self._driver.write({**self._phases.safe, **settings})

    def _poll(self) -> Settings:
        with self._lock, self._blamed("cannot be read"):
            values = self._driver.read()  # type: ignore[attr-defined]
            return {key: float(values[key]) for key in self._phases.longest_age if key in values}

    def _repeat_safe_state(self) -> None:
        due = 0.0
        try:
            while not self._closing.wait(max(due - time.perf_counter(), 0)):
                due = time.perf_counter() + self._phases.send_cycle
                if self._is_resting:  # so that a step never waits for this thread
                    with self._lock:
                        if self._is_resting:
                            self._write({})
        except DataError as error:
            self.inbox.break_off(str(error))

    @contextlib.contextmanager
    def _blamed(self, problem: str) -> Iterator[None]:
        """A driver's DataError says all by itself."""
        try:
            yield
        except DataError:
            raise
        except Exception as error:
            address = self._phases.config.target.address
            raise DataError(f"{address} {problem}: {describe(error)}") from None

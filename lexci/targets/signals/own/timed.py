"""Gives each call of a user's driver a deadline."""

import threading
from collections.abc import Callable, Mapping
from queue import Empty, SimpleQueue
from typing import Any

from lexci.core.errors import DataError, describe
from lexci.core.text import suggestion
from lexci.targets.signals.quantity import Settings

_METHODS = ("read", "write", "close")


class TimedDriver:
    """The driver is made, called and closed in one thread of its own, as many vendors' need."""

    def __init__(self, make: Callable[[], Any], name: str, timeout: float) -> None:
        self._name, self._timeout = name, timeout
        self._calls: SimpleQueue[tuple[Callable[..., Any], tuple[Any, ...]] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self._pending = ""  # the call that has not returned
        self._last_read: Mapping[str, Any] = {}
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        try:
            self._driver = self._call("opening", make, None)
            if lacking := [m for m in _METHODS if not callable(getattr(self._driver, m, None))]:
                raise DataError(f"{name} has no {lacking[0]}(); it needs read, write and close")
        except BaseException:
            self._calls.put(None)
            raise

    def read(self) -> Mapping[str, Any]:
        values = self._call("read()", self._driver.read, self._timeout)
        if not isinstance(values, Mapping):
            raise DataError(f"read() of {self._name} gave {values!r:.60}, not a dict by name")
        self._last_read = values
        return values

    def write(self, values: Settings) -> None:
        self._call("write()", self._driver.write, self._timeout, values)

    def hint(self, name: str) -> str:
        given = [str(key) for key, value in self._last_read.items() if value is not None]
        return f"read() leaves it out; {suggestion(name, given) if given else 'it gives nothing'}"

    def close(self) -> None:
        """Behind a call that hangs, the driver is closed whenever that returns."""
        self._calls.put((self._driver.close, ()))
        self._calls.put(None)
        self._thread.join(self._timeout if self._pending else None)

    def require_ended(self) -> None:
        if self._thread.is_alive():
            raise self._hang()

    def _call(self, what: str, function: Any, timeout: float | None, *arguments: Any) -> Any:
        try:
            if self._pending:  # whose result is too old to be of use
                self._outcomes.get(timeout=timeout)
            self._pending = what
            self._calls.put((function, arguments))
            result, error = self._outcomes.get(timeout=timeout)
        except Empty:
            raise self._hang() from None
        self._pending = ""
        if error is not None:
            raise DataError(f"{what} of {self._name} failed: {describe(error)}")
        return result

    def _hang(self) -> DataError:
        return DataError(
            f"{self._pending} of {self._name} has not returned within {self._timeout:g} s "
            "(stale_seconds)"
        )

    def _serve(self) -> None:
        while call := self._calls.get():
            try:
                self._outcomes.put((call[0](*call[1]), None))
            except BaseException as error:  # sys.exit() too
                self._outcomes.put((None, error))

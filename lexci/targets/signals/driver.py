"""The seam for drivers, which move a plant's signals over one protocol."""

import contextlib
from collections.abc import Callable
from typing import Protocol

from lexci.core.errors import DataError, describe
from lexci.targets.signals.inbox import Inbox
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Settings


class Driver(Protocol):
    """Moves values to and from hardware, by `Quantity.key`. It gets one call at a time.

    Opening and closing it writes nothing to the plant, since `lexci check --read-only` does both.
    A request that gets no answer raises after `stale_seconds`. A lost connection raises too, and
    is not mended: the core opens a new driver. A DataError is shown as it is, so it names the
    device and the signal.

    Besides the two methods below, it has one of these:

    - `read()` asks the plant and returns the signals of `Phases.longest_age`. One that it leaves
      out grows stale.
    - `inbox` is an `Inbox` that it fills, if the plant sends unasked.

    And it may have these:

    - `readable(name)` and `writable(name)` are lookups, if only the open plant knows its signals'
      units and limits. The config is checked against them before the first write.
    - `probe(key)` asks for the value of one signal, also of one that lexci sends.
    - `hint(key)` says why `read()` may have left that signal out.
    """

    def write(self, values: Settings) -> None:
        """A value for every signal of `Phases.safe`. The heartbeat is the last of them.

        If this takes several requests, it stops at the first that fails. Only where
        `Phases.is_safe(values)` does it try the others too, before it raises.
        """

    def close(self) -> None: ...


def open_checked(phases: Phases, open_driver: Callable[[], Driver]) -> tuple[Driver, Phases]:
    """An open driver that has written nothing, and the phases with what it knows of the signals."""
    try:
        driver = open_driver()
    except Exception as error:
        raise fault(phases, "does not open", error) from None
    if not (hasattr(driver, "readable") and hasattr(driver, "writable")):
        return driver, phases
    try:
        known = Phases(phases.config, driver.readable, driver.writable)
        for name in phases.keys:
            if name not in known.keys:
                with contextlib.suppress(DataError):  # the config has no use for it
                    known.note(driver.readable(name))
        return driver, known
    except BaseException:
        close_quietly(driver)
        raise


def inbox_of(driver: Driver, phases: Phases, poll: Callable[[], Settings]) -> Inbox:
    return getattr(driver, "inbox", None) or Inbox(phases, poll, getattr(driver, "hint", None))


def read_values(driver: Driver, phases: Phases) -> Settings:
    """None counts as left out."""
    try:
        values = driver.read()  # type: ignore[attr-defined]
    except Exception as error:
        raise fault(phases, "cannot be read", error) from None
    numbers = {}
    for key in phases.longest_age:
        if (value := values.get(key)) is not None:
            try:
                numbers[key] = float(value)
            except (TypeError, ValueError):
                address = phases.config.target.address
                raise DataError(
                    f"{address} gives {key} as {value!r:.60}, not as a number"
                ) from None
    return numbers


def close_quietly(driver: Driver) -> None:
    with contextlib.suppress(Exception):  # it may be unplugged
        driver.close()


def fault(phases: Phases, problem: str, error: Exception) -> DataError:
    """A driver's DataError says all by itself."""
    if isinstance(error, DataError):
        return error
    return DataError(f"{phases.config.target.address} {problem}: {describe(error)}")

"""A plant behind a driver of the user's own as a target."""

from collections.abc import Callable
from typing import Any

from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.config.signals import OwnDriver
from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.core.user_code import resolve
from lexci.targets.signals.hardware import SignalPlant
from lexci.targets.signals.own.timed import TimedDriver
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Quantity, described

_KEY = "target.signals"


def find(config: Config) -> SignalPlant:
    section = config.target.signals
    assert section is not None
    quantities = {}
    for name, signal in section.signals.items():
        with config.blaming(f"{_KEY}.signals.{name}"):
            quantities[name] = described(Quantity(name), signal)

    def lookup(name: str) -> Quantity:
        if name in section.setpoints and name not in quantities:
            raise DataError(f"{name} is a setpoint, which only lexci has")
        return quantities.get(name, Quantity(name))

    phases = Phases(config, lookup, lookup)
    for name in quantities:
        if name not in phases.keys:  # a limit under a misspelt name would hold nothing
            problem = f"is used nowhere; {suggestion(name, phases.keys)}"
            raise config.error(f"{_KEY}.signals.{name}", problem)
    return SignalPlant(phases, _Opener(_maker(config, section), section))


def _maker(config: Config, section: OwnDriver) -> Callable[[], Any]:
    found = resolve(config, f"{_KEY}.driver", section.driver, "read")
    if isinstance(found, type) or not hasattr(found, "read"):
        return lambda: found(**section.options)
    if section.options:
        raise config.error(f"{_KEY}.options", "has no effect, since driver is an object already")
    return lambda: found


class _Opener:
    """A call that has timed out may still act on the plant, so no second driver opens beside it."""

    def __init__(self, make: Callable[[], Any], section: OwnDriver) -> None:
        self._make, self._section = make, section
        self._last: TimedDriver | None = None

    def __call__(self) -> TimedDriver:
        if self._last:
            self._last.require_ended()
        self._last = TimedDriver(self._make, self._section.address, self._section.stale_seconds)
        return self._last


KIND = PlantKind(OwnDriver, find)

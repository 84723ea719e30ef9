"""A plant behind an OPC UA server as a target."""

from functools import partial
from importlib.util import find_spec

from lexci.config.opcua import OpcUa
from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.core.errors import DataError
from lexci.core.installing import how_to_install
from lexci.targets.signals.driver import Driver
from lexci.targets.signals.hardware import SignalPlant
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Quantity, described
from lexci.targets.signals.selection import listed

_KEY = "target.opcua.signals"


class _Unseen(Quantity):
    """Only the server knows the signal's range and the names of its values."""

    def checked(self, value: object) -> object:
        return 0.0 if isinstance(value, str | bool) else super().checked(value)


def find(config: Config) -> SignalPlant:
    section = config.target.opcua
    assert section is not None
    quantities = {}
    for name, signal in section.signals.items():
        with config.blaming(f"{_KEY}.{name}"):
            quantities[name] = described(_Unseen(name), signal)
    lookup = partial(listed, signals=quantities, key=_KEY)
    phases = Phases(config, lookup, lookup)
    for quantity in quantities.values():
        phases.note(quantity)
    return SignalPlant(phases, partial(_open, section, phases))


def _open(section: OpcUa, phases: Phases) -> Driver:
    """Only the minion needs the library, which is slow to load."""
    if find_spec("asyncua") is None:
        raise DataError(f"OPC UA needs asyncua; {how_to_install('opcua')}")
    from lexci.targets.signals.opcua.driver import OpcUaDriver

    return OpcUaDriver(section, phases)


KIND = PlantKind(OpcUa, find)

"""A plant on a CAN bus as a target."""

from functools import partial

from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.config.signals import Can
from lexci.targets.signals.can.adapter import Adapter
from lexci.targets.signals.can.wiring import Wiring
from lexci.targets.signals.hardware import SignalPlant


def find(config: Config) -> SignalPlant:
    wiring = Wiring(config)
    return SignalPlant(wiring.phases, partial(Adapter, wiring))


KIND = PlantKind(Can, find)

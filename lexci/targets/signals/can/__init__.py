"""A plant on a CAN bus as a target."""

from collections.abc import Callable
from functools import partial

from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.config.signals import Can
from lexci.targets.signals.can.adapter import Adapter
from lexci.targets.signals.can.wiring import Wiring
from lexci.targets.signals.hardware import HardwareTarget


def find(config: Config) -> Callable[[], HardwareTarget]:
    wiring = Wiring(config)
    return partial(HardwareTarget, wiring.phases, partial(Adapter, wiring))


KIND = PlantKind(Can, find)

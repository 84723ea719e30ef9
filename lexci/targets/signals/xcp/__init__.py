"""An ECU as a target, by the calibration protocol XCP (ASAM MCD-1 XCP)."""

from functools import partial

from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.config.xcp import Xcp
from lexci.targets.signals.hardware import SignalPlant
from lexci.targets.signals.xcp.ecu import Ecu
from lexci.targets.signals.xcp.wiring import Wiring


def find(config: Config) -> SignalPlant:
    wiring = Wiring(config)
    return SignalPlant(wiring.phases, partial(Ecu, wiring))


KIND = PlantKind(Xcp, find)

"""A plant on Modbus TCP or RTU as a target."""

from functools import partial

from lexci.config.modbus import Modbus
from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.targets.signals.hardware import SignalPlant
from lexci.targets.signals.modbus.client import Client
from lexci.targets.signals.modbus.register_map import RegisterMap


def find(config: Config) -> SignalPlant:
    register_map = RegisterMap(config)
    return SignalPlant(register_map.phases, partial(Client, register_map))


KIND = PlantKind(Modbus, find)

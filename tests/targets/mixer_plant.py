"""A kind of plant as another package would add it: a section, a driver and a lookup."""

import json
from functools import partial
from pathlib import Path

from lexci.config.plants import PlantKind
from lexci.config.section import FilePath
from lexci.config.signals import SignalHardware
from lexci.core.errors import DataError
from lexci.targets.signals.hardware import SignalPlant
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Quantity

INPUTS = {"flow": Quantity("flow", "l/min", 0, 400)}
OUTPUTS = {
    "valve": Quantity("valve", "%", 0, 100, resolution=0.5, cycle=0.01),
    "pump": Quantity("pump", choices={"Stop": 0, "Prime": 1, "Run": 2}),
}


class Mixer(SignalHardware):
    address: FilePath
    """A folder. The file `written` gets a line for each write. Other files cause faults."""
    gain: float = 2.0


class Driver:
    def __init__(self, section):
        self._folder, self._gain, self._flow = Path(section.address), section.gain, 0.0
        self._fail_if("unplugged")

    def read(self):
        self._fail_if("unplugged")
        if (self._folder / "frozen").exists():
            return {}
        return {"flow": 999 if (self._folder / "broken").exists() else self._flow, "spare": None}

    def write(self, values):
        self._fail_if("unplugged")
        self._flow = self._gain * values["valve"] if values["pump"] != 1 else 7.0
        with (self._folder / "written").open("a") as file:
            file.write(json.dumps([values["valve"], values["pump"]]) + "\n")

    def close(self):
        pass

    def _fail_if(self, fault):
        if (self._folder / fault).exists():
            raise ConnectionError(fault)


def among(quantities, name):
    if name not in quantities:
        raise DataError(f"{name} is none of {', '.join(quantities)}")
    return quantities[name]


def find(config):
    phases = Phases(config, readable=partial(among, INPUTS), writable=partial(among, OUTPUTS))
    return SignalPlant(phases, partial(Driver, config.target.plant))


def reward(signals, before):
    return -abs(signals["flow"] - signals["wanted"]) - abs(signals["flow"] - before["flow"]) / 4


KIND = PlantKind(Mixer, find)

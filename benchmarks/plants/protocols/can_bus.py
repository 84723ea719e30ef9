"""The plant on a CAN bus, behind a serial adapter."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import can
import cantools

from benchmarks.plants.protocols import text_plant
from benchmarks.plants.protocols.process import ProcessServer
from benchmarks.plants.protocols.server import BareStep

_DBC = """VERSION ""
NS_ :
BS_:
BU_: Pc Plant
BO_ 256 Command: 5 Pc
 SG_ valve : 0|16@1+ (0.01,0) [0|100] "%" Plant
 SG_ enable : 16|8@1+ (1,0) [0|1] "" Plant
 SG_ heartbeat : 24|16@1+ (1,0) [0|65535] "" Plant
BO_ 512 Status: 2 Plant
 SG_ flow : 0|16@1+ (0.02,0) [0|200] "l/min" Pc
"""
_OPTIONS: dict[str, Any] = {"sleep_after_open": 0}


class CanServer(ProcessServer):
    kind = "can"
    has_error_replies = False

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._values, self._dbc = self.shared(text_plant.Memory), folder / "plant.dbc"
        self._dbc.write_text(_DBC)

    def command(self) -> list[object]:
        return [sys.executable, "-IS", text_plant.__file__, self.memory_file, "slcan", self.link]

    def section(self) -> dict[str, Any]:
        adapter = {"interface": "slcan", "channel": str(self.link), "options": _OPTIONS}
        return {"dbc": str(self._dbc), **adapter}

    def values(self) -> dict[str, float]:
        return {name: getattr(self._values, name) for name in ("valve", "enable", "heartbeat")}

    @contextmanager
    def bare(self) -> Iterator[BareStep]:
        database: Any = cantools.database.load_string(_DBC)
        with can.Bus(str(self.link), "slcan", **_OPTIONS) as bus:
            port = vars(bus)["serialPortOrig"]

            def step(valve: float, enable: int, heartbeat: int) -> float:
                signals = {"valve": valve, "enable": enable, "heartbeat": heartbeat}
                data = database.encode_message("Command", signals)
                bus.send(can.Message(arbitration_id=256, is_extended_id=False, data=data))
                frame = bus.recv()
                # Or else each step would find an old one. recv(0) would wait for a millisecond.
                while port.in_waiting:
                    frame = bus.recv()
                assert frame is not None
                return float(database.decode_message(512, frame.data)["flow"])

            yield step

"""The plant on Modbus, served by libmodbus."""

import ctypes
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient, ModbusTcpClient

from benchmarks.plants.protocols.process import ProcessServer
from benchmarks.plants.protocols.server import BareStep

_REGISTERS, _BITS, _LOGGED = 400, 2400, 1024
_BAUDRATE = 115200  # which a pseudo-terminal ignores
SIGNALS = {
    "flow": {"table": "input", "register": 0, "scale": 0.02, "unit": "l/min"},
    "valve": {"table": "holding", "register": 0, "scale": 0.01, "unit": "%"},
    "heartbeat": {"table": "holding", "register": 1},
    "enable": {"table": "coil", "register": 0},
}


class Memory(ctypes.Structure):
    _fields_ = (
        *((table, ctypes.c_uint16 * _REGISTERS) for table in ("holding", "input")),
        *((table, ctypes.c_uint8 * _BITS) for table in ("coil", "discrete")),
        *((flag, ctypes.c_uint16) for flag in ("refuses_valve", "refuses_flow")),
        *((flag, ctypes.c_uint16) for flag in ("lacks_mask_write", "silent_device")),
        ("requests", ctypes.c_uint32),
        ("log", ctypes.c_uint16 * 4 * _LOGGED),
    )


class TcpServer(ProcessServer):
    kind = "modbus"
    mode = "tcp"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.memory, self._program = self.shared(Memory), folder / "modbus_server"
        source = Path(__file__).with_name("modbus_server.c")
        subprocess.run(["gcc", "-O1", source, "-o", self._program, "-lmodbus"], check=True)

    @staticmethod
    def missing() -> list[str]:
        has = {"gcc": shutil.which("gcc"), "libmodbus": Path("/usr/include/modbus").is_dir()}
        return [name for name, is_there in has.items() if not is_there]

    def command(self) -> list[object]:
        return [self._program, self.memory_file, self.mode, self.port]

    def section(self) -> dict[str, Any]:
        return {"address": f"127.0.0.1:{self.port}", "signals": SIGNALS}

    def refuse(self, name: str | None) -> None:
        self.memory.refuses_valve, self.memory.refuses_flow = name == "valve", name == "flow"

    def values(self) -> dict[str, float]:
        valve, heartbeat = self.memory.holding[:2]
        return {"valve": valve / 100, "enable": self.memory.coil[0], "heartbeat": heartbeat}

    def requests(self) -> list[tuple[int, ...]]:
        """The device, function, address and count of each, from the start or the last thousand."""
        count = self.memory.requests
        return [tuple(self.memory.log[i % _LOGGED]) for i in range(max(count - _LOGGED, 0), count)]

    @contextmanager
    def bare(self) -> Iterator[BareStep]:
        with self._client() as client:

            def step(valve: float, enable: int, heartbeat: int) -> float:
                client.write_coil(0, bool(enable))
                client.write_registers(0, [round(100 * valve), heartbeat])
                return float(0.02 * client.read_input_registers(0).registers[0])

            yield step

    def _client(self) -> Any:
        return ModbusTcpClient("127.0.0.1", port=self.port)


class GatewayServer(TcpServer):
    mode = "gateway"

    def section(self) -> dict[str, Any]:
        return {"address": f"socket://127.0.0.1:{self.port}", "signals": SIGNALS}

    def _client(self) -> Any:
        return ModbusTcpClient("127.0.0.1", port=self.port, framer=FramerType.RTU)


class RtuServer(TcpServer):
    def command(self) -> list[object]:
        return [self._program, self.memory_file, "rtu", self.link]

    def section(self) -> dict[str, Any]:
        return {"address": str(self.link), "baudrate": _BAUDRATE, "signals": SIGNALS}

    def _client(self) -> Any:
        return ModbusSerialClient(str(self.link), baudrate=_BAUDRATE)

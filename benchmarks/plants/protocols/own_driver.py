"""The plant as an instrument on TCP, with a driver as a user would write it."""

import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.plants.protocols import text_plant
from benchmarks.plants.protocols.process import ProcessServer
from benchmarks.plants.protocols.server import BareStep


class Instrument:
    """It has no timeout of its own."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._answers = self._socket.makefile()

    def read(self) -> dict[str, float]:
        return {"flow": float(self._ask("FLOW?"))}

    def write(self, values: Mapping[str, float]) -> None:
        self._ask(f"SET {values['valve']} {values['enable']:g} {values['heartbeat']}")

    def close(self) -> None:
        self._answers.close()
        self._socket.close()

    def _ask(self, command: str) -> str:
        self._socket.sendall(f"{command}\n".encode())
        if not (answer := self._answers.readline()) or answer.startswith("ERR"):
            raise OSError(answer or "the instrument has hung up")
        return answer


class DriverServer(ProcessServer):
    kind = "signals"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._values = self.shared(text_plant.Memory)

    def command(self) -> list[object]:
        return [
            sys.executable,
            "-IS",
            text_plant.__file__,
            self.memory_file,
            "instrument",
            self.port,
        ]

    def section(self) -> dict[str, Any]:
        keys = {"options": {"port": self.port}, "signals": {"flow": {"unit": "l/min"}}}
        return {"driver": f"{__name__}:Instrument", **keys}

    def refuse(self, name: str | None) -> None:
        self._values.refuses_valve, self._values.refuses_flow = name == "valve", name == "flow"

    def values(self) -> dict[str, float]:
        return {name: getattr(self._values, name) for name in ("valve", "enable", "heartbeat")}

    @contextmanager
    def bare(self) -> Iterator[BareStep]:
        with closing(Instrument(self.port)) as instrument:

            def step(valve: float, enable: int, heartbeat: int) -> float:
                instrument.write({"valve": valve, "enable": enable, "heartbeat": heartbeat})
                return instrument.read()["flow"]

            yield step

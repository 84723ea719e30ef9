"""The plant on XCP, served by lexci's simulated ECU.

lexci has an XCP client of its own, so the bare library is `socket` or python-can. pyxcp is a peer.
"""

import logging
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import can

from benchmarks.plants.protocols import xcp_ecu
from benchmarks.plants.protocols.process import ProcessServer
from benchmarks.plants.protocols.server import BareStep
from benchmarks.plants.protocols.xcp_ecu import ENABLE, FLOW, HEARTBEAT, VALVE
from lexci.targets.examples.xcp_port import COMMAND_ID, RESPONSE_ID
from lexci.targets.signals.xcp.protocol import Command

_Ask = Callable[[bytes], bytes]  # sends a command, and returns its reply
_PATIENCE = 30.0  # seconds
_A2L = f"""ASAP2_VERSION 1 71 /begin PROJECT Plant "" /begin MODULE Ecu ""
/begin MOD_PAR "" EPK "{xcp_ecu.EPK.decode()}" ADDR_EPK {xcp_ecu.EPK_AT} /end MOD_PAR
/begin IF_DATA XCP
  /begin XCP_ON_CAN 0x100 CAN_ID_MASTER {COMMAND_ID} CAN_ID_SLAVE {RESPONSE_ID} /end XCP_ON_CAN
/end IF_DATA
/begin MEASUREMENT flow "" UWORD Flow 0 0 0 200 ECU_ADDRESS {FLOW} /end MEASUREMENT
/begin CHARACTERISTIC valve "" VALUE {VALVE} Word 0 Percent 0 100 /end CHARACTERISTIC
/begin CHARACTERISTIC enable "" VALUE {ENABLE} Word 0 NO_COMPU_METHOD 0 1 /end CHARACTERISTIC
/begin CHARACTERISTIC heartbeat "" VALUE {HEARTBEAT} Word 0 NO_COMPU_METHOD 0 65535
/end CHARACTERISTIC
/begin COMPU_METHOD Flow "" LINEAR "" "l/min" COEFFS_LINEAR 0.02 0 /end COMPU_METHOD
/begin COMPU_METHOD Percent "" LINEAR "" "%" COEFFS_LINEAR 0.01 0 /end COMPU_METHOD
/begin RECORD_LAYOUT Word FNC_VALUES 1 UWORD ROW_DIR DIRECT /end RECORD_LAYOUT
/end MODULE /end PROJECT
"""


@contextmanager
def pyxcp_master(transport: str, place: int | str, policy: Any = None) -> Iterator[Any]:
    """Connected to a port on loopback, or to the channel of a serial CAN adapter."""
    from pyxcp.config import create_application_from_config, set_application  # slow to load
    from pyxcp.master.master import Master

    settings: dict[str, Any] = {
        "Eth": {
            "host": "127.0.0.1",
            "port": place,
            "protocol": transport.upper(),
            "tcp_nodelay": True,
        }
    }
    if transport == "can":
        adapter = {"interface": "slcan", "channel": place}
        settings = {"CAN": adapter | {"can_id_master": COMMAND_ID, "can_id_slave": RESPONSE_ID}}
    application = create_application_from_config({"Transport": settings}, logging.ERROR)
    application.transport.timeout = _PATIENCE
    application.transport.can.slcan.sleep_after_open = 0.0
    set_application(application)
    with Master("can" if transport == "can" else "eth", application, policy) as master:
        master.connect()
        yield master
        master.disconnect()


class UdpServer(ProcessServer):
    kind = "xcp"
    transport = "udp"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._values, self._a2l = self.shared(xcp_ecu.Memory), folder / "ecu.a2l"
        self._a2l.write_text(_A2L)

    @property
    def place(self) -> int | str:
        return str(self.link) if self.transport == "can" else self.port

    def command(self) -> list[object]:
        arguments = [self.memory_file, self.transport, self.place]
        return [sys.executable, "-P", xcp_ecu.__file__, *arguments]

    def section(self) -> dict[str, Any]:
        return {"a2l": str(self._a2l), "address": f"{self.transport}://127.0.0.1:{self.port}"}

    def refuse(self, name: str | None) -> None:
        self._values.refused = {"valve": VALVE, "flow": FLOW, None: 0}[name]

    def values(self) -> dict[str, float]:
        values = self._values
        return {"valve": values.valve / 100, "enable": values.enable, "heartbeat": values.heartbeat}

    @contextmanager
    def bare(self) -> Iterator[BareStep]:
        with self._asking() as ask:

            def step(valve: float, enable: int, heartbeat: int) -> float:
                for address, raw in _raws(valve, enable, heartbeat):
                    for packet in self._download(address, raw):
                        ask(packet)
                reply = ask(struct.pack("<BBxxI", Command.SHORT_UPLOAD, 2, FLOW))
                return float(0.02 * struct.unpack_from("<H", reply, 1)[0])

            ask(bytes([Command.CONNECT, 0]))
            yield step
            ask(bytes([Command.DISCONNECT]))

    def peers(self) -> dict[str, Callable[[], AbstractContextManager[BareStep]]]:
        return {"pyxcp": self._by_pyxcp}

    @contextmanager
    def _asking(self) -> Iterator[_Ask]:
        kind = socket.SOCK_STREAM if self.transport == "tcp" else socket.SOCK_DGRAM
        with socket.socket(type=kind) as line:
            line.connect(("127.0.0.1", self.port))
            line.settimeout(_PATIENCE)

            def ask(packet: bytes) -> bytes:
                line.sendall(struct.pack("<H2x", len(packet)) + packet)
                return line.recv(2**10)[4:]

            yield ask

    def _download(self, address: int, raw: int) -> list[bytes]:
        return [struct.pack("<BBxxIH", Command.SHORT_DOWNLOAD, 2, address, raw)]

    @contextmanager
    def _by_pyxcp(self) -> Iterator[BareStep]:
        with pyxcp_master(self.transport, self.place) as master:

            def step(valve: float, enable: int, heartbeat: int) -> float:
                for address, raw in _raws(valve, enable, heartbeat):
                    if self.transport == "can":
                        master.setMta(address)
                        master.download(struct.pack("<H", raw))
                    else:
                        master.shortDownload(address, 0, struct.pack("<H", raw))
                return float(0.02 * struct.unpack("<H", master.shortUpload(2, FLOW))[0])

            yield step


class TcpServer(UdpServer):
    transport = "tcp"


class CanServer(UdpServer):
    transport = "can"

    def section(self) -> dict[str, Any]:
        address = f"can://slcan/{self.link}"
        return super().section() | {"address": address, "options": {"sleep_after_open": 0}}

    @contextmanager
    def _asking(self) -> Iterator[_Ask]:
        with can.Bus(str(self.link), "slcan", sleep_after_open=0) as bus:

            def ask(packet: bytes) -> bytes:
                bus.send(can.Message(arbitration_id=COMMAND_ID, is_extended_id=False, data=packet))
                frame = bus.recv(_PATIENCE)
                assert frame is not None
                return bytes(frame.data)

            yield ask

    def _download(self, address: int, raw: int) -> list[bytes]:
        place = struct.pack("<B3xI", Command.SET_MTA, address)
        return [place, struct.pack("<BBH", Command.DOWNLOAD, 2, raw)]


def _raws(valve: float, enable: int, heartbeat: int) -> list[tuple[int, int]]:
    return [(VALVE, round(100 * valve)), (ENABLE, enable), (HEARTBEAT, heartbeat)]

"""The plant as an ECU's program. Its arguments are the memory's file, a transport and a place."""

import ctypes
import mmap
import os
import sys
import threading
from pathlib import Path

from lexci.targets.examples.xcp_port import XcpPort
from lexci.targets.examples.xcp_server import ACCESS_DENIED, ErrorReply, Region, XcpServer

EPK, EPK_AT = b"BENCHMARK", 0x100
VALVE, HEARTBEAT, ENABLE, FLOW = 0x1000, 0x1002, 0x1004, 0x1006


class Memory(ctypes.LittleEndianStructure):
    _fields_ = tuple(
        (name, ctypes.c_uint16) for name in ("valve", "heartbeat", "enable", "flow", "refused")
    )


class Ecu(XcpServer):
    """It refuses the address that is in `refused`."""

    memory: Memory

    def read(self, extension: int, address: int, size: int) -> bytes:
        if address == self.memory.refused:
            raise ErrorReply(ACCESS_DENIED)
        return super().read(extension, address, size)

    def write(self, extension: int, address: int, data: bytes) -> None:
        if address == self.memory.refused:
            raise ErrorReply(ACCESS_DENIED)
        super().write(extension, address, data)
        self.memory.flow = self.memory.valve  # whose step is twice as large


class Terminal:
    """The CAN adapter's end of a pseudo-terminal, as a socket."""

    def __init__(self, link: str) -> None:
        import tty  # which Windows lacks

        self._end, far_end = os.openpty()
        tty.setraw(far_end)
        os.set_blocking(self._end, False)
        Path(link).symlink_to(os.ttyname(far_end))

    def fileno(self) -> int:
        return self._end

    def recv(self, size: int) -> bytes:
        return os.read(self._end, size)

    def sendall(self, data: bytes) -> None:
        os.write(self._end, data)


def main() -> None:
    path, transport, place = sys.argv[1:]
    with open(path, "r+b") as file:
        shared = mmap.mmap(file.fileno(), 0)
    regions = [Region(EPK_AT, bytearray(EPK)), Region(VALVE, shared, is_writable=True)]
    ecu = Ecu(regions, 8 if transport == "can" else 248)
    ecu.memory = Memory.from_buffer(shared)
    if transport == "can":
        port = XcpPort(ecu, transport, line=Terminal(place))
    else:
        port = XcpPort(ecu, transport, int(place))
    threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
    print("ready", flush=True)
    port.serve(1.0, lambda: True)


if __name__ == "__main__":
    main()

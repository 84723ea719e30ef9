"""A simulated ECU with a sticky valve, as ecu.a2l describes it. End it with Ctrl-C.

    python plant.py [PORT] [udp | tcp | can]

It listens on this machine only. A real bench needs none of this.
"""

import argparse
import contextlib
import signal
import struct

from lexci.targets.examples.live_valve import CYCLE, LiveValve
from lexci.targets.examples.xcp_port import XcpPort
from lexci.targets.examples.xcp_server import Region, XcpServer

FLASH = Region(0x0800_0100, bytearray(b"VALVE_ECU_1.0.0\0"))  # the EPK
MEASUREMENTS = Region(0x2000_0000, bytearray(6))
CALIBRATION = Region(0x2000_1000, bytearray(5), is_writable=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="A simulated ECU with a sticky valve.")
    parser.add_argument("port", nargs="?", type=int, default=5555)
    parser.add_argument("transport", nargs="?", choices=("udp", "tcp", "can"), default="udp")
    arguments = parser.parse_args()
    server = XcpServer(
        [FLASH, MEASUREMENTS, CALIBRATION], 8 if arguments.transport == "can" else 248
    )
    valve = LiveValve()

    def task() -> bool:
        opening, heartbeat, flags = struct.unpack("<HHB", CALIBRATION.data)
        valve.write({"valve": opening / 100, "heartbeat": heartbeat, "enable": flags & 1})
        values = valve.read()
        MEASUREMENTS.data[:] = struct.pack("<fH", values["flow"], values["cycles"])
        return True

    try:
        port = XcpPort(server, arguments.transport, arguments.port)
    except OSError as error:
        raise SystemExit(f"cannot listen on port {arguments.port}: {error.strerror}") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(port), contextlib.suppress(KeyboardInterrupt):
        print(f"The valve's ECU is on XCP at {port.address}", flush=True)
        port.serve(CYCLE, task)


if __name__ == "__main__":
    main()

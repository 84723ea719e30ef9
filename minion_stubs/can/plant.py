"""A simulated motor and its drive on a CAN bus. End it with Ctrl-C.

It plays a serial CAN adapter (slcan) too, on a pseudo-terminal to which the link `adapter` beside
this file leads. On Windows the adapter is a local TCP port. A real bench needs none of this.
"""

import contextlib
import os
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any

try:
    import cantools
except ModuleNotFoundError:
    raise SystemExit("this needs cantools: pip install cantools pyserial python-can") from None

HERE = Path(__file__).resolve().parent
CYCLE = 0.01  # seconds
WATCHDOG_CYCLES = 50


class Motor:
    def __init__(self) -> None:
        self.speed, self.current, self.temperature = 0.0, 0.0, 25.0

    def advance(self, command: dict[str, Any]) -> None:
        voltage = command["Voltage"] if command["Mode"] == "Drive" else 0.0
        limit = 0.0 if command["Mode"] == "Coast" else command["CurrentLimit"]
        self.current = min(max((voltage - self.speed / 150) / 0.5, -limit), limit)
        self.speed += CYCLE * (1250 * self.current - 0.5 * self.speed)
        self.temperature += CYCLE * (0.01 * self.current**2 - 0.1 * (self.temperature - 25))


if sys.platform == "win32":

    class Port:
        name = "socket://127.0.0.1:50517"

        def __init__(self) -> None:
            self._server = self._client = socket.create_server(("127.0.0.1", 50517))
            self._server.setblocking(False)

        def read(self) -> bytes:
            with contextlib.suppress(BlockingIOError):
                self._client = self._server.accept()[0]
                self._client.setblocking(False)
                self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            return self._client.recv(4096)

        def write(self, data: bytes) -> None:
            self._client.send(data)

        def close(self) -> None:
            self._server.close()

else:
    import tty

    class Port:
        name = HERE / "adapter"

        def __init__(self) -> None:
            self._end, far_end = os.openpty()
            tty.setraw(far_end)
            os.set_blocking(self._end, False)
            self.name.unlink(missing_ok=True)
            self.name.symlink_to(os.ttyname(far_end))

        def read(self) -> bytes:
            return os.read(self._end, 4096)

        def write(self, data: bytes) -> None:
            os.write(self._end, data)

        def close(self) -> None:
            self.name.unlink(missing_ok=True)


def serve(port: Port) -> None:
    database = cantools.database.Database()
    database.add_dbc_file(HERE / "motor.dbc", encoding="utf-8")
    motor, pending, is_open = Motor(), b"", False
    command: Any = {"Mode": "Coast"}
    cycles, heard_at, due = 0, 0, time.monotonic()

    def send(name: str, **signals: float) -> None:
        message = database.get_message_by_name(name)
        head = (
            f"T{message.frame_id:08X}" if message.is_extended_frame else f"t{message.frame_id:03X}"
        )
        if is_open:
            with contextlib.suppress(OSError):  # nobody reads
                port.write(f"{head}{message.length}{message.encode(signals).hex()}\r".encode())

    while True:
        due = max(due + CYCLE, time.monotonic() + CYCLE / 2)
        time.sleep(max(due - time.monotonic(), 0))
        cycles += 1
        with contextlib.suppress(OSError):  # nobody writes
            pending += port.read()
        *lines, pending = pending.split(b"\r")
        for line in lines:
            if line in (b"O", b"C"):
                is_open = line == b"O"
            elif line.startswith(b"t1004") and len(line) == 13:
                data = bytes.fromhex(line[5:].decode())
                command, heard_at = database.decode_message("Command", data), cycles
        motor.advance(command if cycles - heard_at < WATCHDOG_CYCLES else {"Mode": "Coast"})
        if cycles % 10 == 0:
            send("Health", Temperature=motor.temperature)
        send("Motion", Speed=motor.speed, Current=motor.current)


def main() -> None:
    port = Port()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(port), contextlib.suppress(KeyboardInterrupt):
        print(f"The motor is on the bus at {port.name}", flush=True)
        serve(port)


if __name__ == "__main__":
    main()

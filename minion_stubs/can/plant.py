"""A simulated motor and its drive on a CAN bus, for Linux and macOS. End it with Ctrl-C.

It plays a serial CAN adapter (slcan) too, on a pseudo-terminal to which the link `adapter` beside
this file leads. With a real bench you need none of this.
"""

import contextlib
import os
import signal
import time
import tty
from pathlib import Path
from typing import Any

try:
    import cantools
except ModuleNotFoundError:
    raise SystemExit("this needs lexci's can extra: pip install '.[can]' in its folder") from None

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


def serve(port: int) -> None:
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
            with contextlib.suppress(BlockingIOError):  # nobody reads
                os.write(port, f"{head}{message.length}{message.encode(signals).hex()}\r".encode())

    while True:
        due = max(due + CYCLE, time.monotonic() + CYCLE / 2)
        time.sleep(max(due - time.monotonic(), 0))
        cycles += 1
        with contextlib.suppress(BlockingIOError):
            pending += os.read(port, 4096)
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
    port, far_end = os.openpty()
    tty.setraw(far_end)
    os.set_blocking(port, False)
    link = HERE / "adapter"
    link.unlink(missing_ok=True)
    link.symlink_to(os.ttyname(far_end))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(f"The motor is on the bus at {link}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            serve(port)
    finally:
        link.unlink(missing_ok=True)


if __name__ == "__main__":
    main()

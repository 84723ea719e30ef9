"""The plant behind lines of text. It needs only Python's own library, so that it starts at once.

text_plant.py MEMORY slcan LINK: on a CAN bus, behind a serial adapter on a pseudo-terminal
text_plant.py MEMORY instrument PORT: an instrument on TCP, with commands as in SCPI
"""

import contextlib
import ctypes
import mmap
import os
import select
import socket
import struct
import sys
import threading
import tty
from pathlib import Path

_CYCLE = 0.02  # seconds, at most, from one frame with the flow to the next


class Memory(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_double) for name in ("valve", "enable", "heartbeat")),
        *((flag, ctypes.c_bool) for flag in ("refuses_valve", "refuses_flow")),
    )


def serve_slcan(memory: Memory, link: str) -> None:
    """Each command is answered with the flow, too."""
    end, far_end = os.openpty()
    tty.setraw(far_end)
    os.set_blocking(end, False)
    Path(link).symlink_to(os.ttyname(far_end))
    print("ready", flush=True)
    pending, is_open = b"", False
    while True:
        if select.select([end], [], [], _CYCLE)[0]:
            pending += os.read(end, 4096)
        *lines, pending = pending.split(b"\r")
        for line in lines:
            if line in (b"O", b"C"):
                is_open = line == b"O"
            elif line.startswith(b"t1005") and len(line) == 15:
                data = bytes.fromhex(line[5:].decode())
                valve, memory.enable, memory.heartbeat = struct.unpack("<HBH", data)
                memory.valve = valve / 100
        if is_open:
            flow = struct.pack("<H", round(100 * memory.valve))  # at twice the scale
            with contextlib.suppress(BlockingIOError):  # nobody reads
                os.write(end, f"t2002{flow.hex()}\r".encode())


def serve_instrument(memory: Memory, port: str) -> None:
    listener = socket.create_server(("127.0.0.1", int(port)))
    print("ready", flush=True)
    while True:
        client, _ = listener.accept()
        threading.Thread(target=_obey, args=(memory, client), daemon=True).start()


def _obey(memory: Memory, client: socket.socket) -> None:
    with client, contextlib.suppress(OSError):
        for line in client.makefile():
            if line.startswith("FLOW?"):
                answer = "ERR flow" if memory.refuses_flow else str(2 * memory.valve)
            else:
                valve, memory.enable, memory.heartbeat = map(float, line.split()[1:])
                memory.valve = memory.valve if memory.refuses_valve else valve
                answer = "ERR valve" if memory.refuses_valve else "OK"
            client.sendall(f"{answer}\n".encode())


def main() -> None:
    path, mode, address = sys.argv[1:]
    with Path(path).open("r+b") as file:
        memory = Memory.from_buffer(mmap.mmap(file.fileno(), 0))
    serve = serve_slcan if mode == "slcan" else serve_instrument
    threading.Thread(target=_end_with_input, daemon=True).start()
    serve(memory, address)


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main()

"""The serial link over RFC 2217, against pyserial's server side on loopback."""

import socket
import struct
import threading
from types import SimpleNamespace

import pytest
import serial
from serial.rfc2217 import PortManager

from lexci.config.bench import Serial
from lexci.targets.serial.line import SerialLine, framed, unframed
from tests.processes import PATIENCE


def serve(server, port):
    """A device that answers each request with its payload reversed."""
    connection, _ = server.accept()
    with connection:
        manager, pending = PortManager(port, SimpleNamespace(write=connection.sendall)), b""
        while data := connection.recv(4096):
            *frames, pending = (pending + b"".join(manager.filter(data))).split(b"\xc0")
            for content in map(unframed, filter(None, frames)):
                kind, sequence = struct.unpack_from("<2I", content)
                answer = framed(struct.pack("<3I", kind | 0x80, sequence, 0) + content[:7:-1])
                connection.sendall(b"".join(manager.escape(answer)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial.rfc2217")
def test_a_port_on_another_machine_gets_its_baudrate_and_carries_every_byte():
    with socket.create_server(("127.0.0.1", 0)) as server, serial.serial_for_url("loop://") as port:
        thread = threading.Thread(target=serve, args=(server, port), daemon=True)
        thread.start()
        url = f"rfc2217://127.0.0.1:{server.getsockname()[1]}?timeout={PATIENCE}"
        link, payload = (
            SerialLine(Serial(port=url, baudrate=57600, timeout_seconds=PATIENCE)),
            bytes(range(256)),
        )
        try:
            assert link.ask(1, payload) == (0, payload[::-1])
        finally:
            link.close()
        thread.join()
        assert port.baudrate == 57600

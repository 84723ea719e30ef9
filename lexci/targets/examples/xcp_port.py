"""Puts a simulated ECU on a port of this machine: by UDP, by TCP, or behind a CAN adapter."""

import contextlib
import re
import select
import socket
import struct
import time
from collections.abc import Callable
from typing import Any

from lexci.targets.examples.xcp_server import XcpServer

COMMAND_ID, RESPONSE_ID = 0x700, 0x701
_HEADER = struct.Struct("<HH")
_COMMAND_LINE = re.compile(rb"t%03X[0-8]((?:[0-9A-Fa-f]{2})*)" % COMMAND_ID)


class XcpPort:
    """With `can`, it plays a serial CAN adapter (slcan) on a TCP port. The newest client counts."""

    def __init__(self, server: XcpServer, transport: str, port: int = 0, line: Any = None) -> None:
        """`line` is a first client, or anything with a socket's methods."""
        self._server, self._transport = server, transport
        self._client: socket.socket | None = line
        self._peer: Any = None
        self._pending, self._count = b"", 0
        if transport == "udp":
            self._socket = socket.socket(type=socket.SOCK_DGRAM)
            self._socket.bind(("127.0.0.1", port))
        else:
            self._socket = socket.create_server(("127.0.0.1", port))
        self.port: int = self._socket.getsockname()[1]
        scheme = "can://slcan/socket" if transport == "can" else transport
        self.address = f"{scheme}://127.0.0.1:{self.port}"

    def serve(self, cycle: float, task: Callable[[], bool]) -> None:
        """Answers commands. Each cycle runs `task` and then event 0, until `task` returns false."""
        due = time.monotonic()
        while True:
            if (wait := due - time.monotonic()) <= 0:
                if not task():
                    return
                self.send(*self._server.samples(0))
                due, wait = max(due + cycle, time.monotonic() + cycle / 2), 0
            sockets = [*filter(None, [self._client]), self._socket]
            for ready in select.select(sockets, [], [], wait)[0][:1]:
                with contextlib.suppress(ConnectionError):  # as Windows reports a vanished peer
                    self._receive(ready)

    def send(self, *packets: bytes) -> None:
        """On Ethernet they go together."""
        data = b""
        for packet in packets:
            if self._transport == "can":
                data += b"t%03X%d%s\r" % (RESPONSE_ID, len(packet), packet.hex().encode())
            else:
                data += _HEADER.pack(len(packet), self._count) + packet
                self._count = (self._count + 1) % 2**16
        with contextlib.suppress(OSError):  # nobody listens
            if data and self._client:
                self._client.sendall(data)
            elif data and self._peer:
                self._socket.sendto(data, self._peer)

    def close(self) -> None:
        self._drop_client()
        self._socket.close()

    def _receive(self, ready: socket.socket) -> None:
        if self._transport == "udp":
            self._pending, self._peer = ready.recvfrom(2**16)
        elif ready is self._socket:
            self._drop_client()
            self._client = ready.accept()[0]
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._client.settimeout(0.1)
        else:
            data = b""
            with contextlib.suppress(OSError):
                data = ready.recv(2**16)
            self._pending += data
            if not data:
                self._drop_client()
        for packet in self._packets():
            if reply := self._server.answer(packet):
                self.send(reply)

    def _packets(self) -> list[bytes]:
        if self._transport == "can":
            *lines, self._pending = self._pending.split(b"\r")
            return [bytes.fromhex(m[1].decode()) for m in map(_COMMAND_LINE.fullmatch, lines) if m]
        packets = []
        while len(self._pending) >= (end := 4 + int.from_bytes(self._pending[:2], "little")):
            packets.append(self._pending[4:end])
            self._pending = self._pending[end:]
        return packets

    def _drop_client(self) -> None:
        if self._client:
            self._client.close()
            if self._transport == "tcp":
                self._server.disconnect()
        self._client, self._pending = None, b""

"""XCP on UDP and TCP."""

import selectors
import socket
import struct
import time

from lexci.core.address import Address

_HEADER = struct.Struct("<HH")  # a packet's length and its count
_CONNECT_SECONDS = 1.0
_LONGEST_DATAGRAM = 2**16


class EthernetTransport:
    def __init__(self, address: str) -> None:
        transport, _, place = address.partition("://")
        self._is_stream = transport == "tcp"
        self._socket = _connected(Address.parse(place), self._is_stream)
        self._socket.setblocking(False)  # so that not even a send waits for a frozen ECU
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._pending = bytearray()
        self._count = 0

    def send(self, packet: bytes) -> None:
        self._socket.sendall(_HEADER.pack(len(packet), self._count) + packet)
        self._count = (self._count + 1) % 2**16

    def receive(self, seconds: float) -> bytes | None:
        deadline, pending = time.perf_counter() + seconds, self._pending
        while True:
            if len(pending) >= _HEADER.size:
                end = _HEADER.size + _HEADER.unpack_from(pending)[0]
                if len(pending) >= end:
                    packet = bytes(pending[_HEADER.size : end])
                    del pending[:end]
                    return packet
            if not self._is_stream:
                pending.clear()  # no packet goes on in the next datagram
            if seconds and not self._selector.select(deadline - time.perf_counter()):
                return None
            try:
                data = self._socket.recv(_LONGEST_DATAGRAM)
            except BlockingIOError:
                if seconds:
                    continue  # the system has dropped a datagram for its checksum
                return None
            if self._is_stream and not data:
                raise ConnectionError("it has closed the connection")
            pending += data

    def close(self) -> None:
        self._selector.close()
        self._socket.close()


def _connected(address: Address, is_stream: bool) -> socket.socket:
    if is_stream:
        stream = socket.create_connection(address, _CONNECT_SECONDS)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return stream
    found = socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)
    family, kind, _, _, place = min(found, key=lambda each: each[0] != socket.AF_INET)
    datagrams = socket.socket(family, kind)
    try:
        datagrams.connect(place)
    except OSError:
        datagrams.close()
        raise
    return datagrams

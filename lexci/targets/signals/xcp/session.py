"""The commands of XCP, in the byte order and the sizes of one connected ECU."""

import struct
from collections.abc import Callable
from typing import Any

from lexci.core.errors import DataError
from lexci.targets.signals.xcp.link import Link
from lexci.targets.signals.xcp.protocol import Command, Error, Packet, Resource

_SHORTEST_PACKET = 8
_LONGEST_NAME = 2**10
_ADVICE = {
    Error.ERR_WRITE_PROTECTED: "; if it runs from flash, name its RAM page in target.xcp.page",
    Error.ERR_ACCESS_LOCKED: "; give a function for its seed and key in target.xcp.unlock",
}


class RefusalError(DataError):
    """An error reply. The session goes on."""

    code: int = -1


class Session:
    def __init__(self, link: Link) -> None:
        self.link, self.ecu = link, link.ecu
        reply = self._checked("connect", link.connect(), 6)
        self.resources, mode, self.longest_command = reply[1:4]
        self.is_big_endian = bool(mode & 1)
        self.order = ">" if self.is_big_endian else "<"
        self.granularity = size = 1 << (mode >> 1 & 3)  # the bytes at one address
        self.longest_sample: int = struct.unpack_from(f"{self.order}H", reply, 4)[0]
        if self.longest_command < _SHORTEST_PACKET or size > 4:
            raise DataError(
                f"{self.ecu} answers CONNECT with {reply[:8].hex(' ')}, which is not XCP"
            )
        # In bytes of memory, a packet.
        self.longest_upload = (self.longest_command - size) // size * size
        self.longest_download = (self.longest_command - max(size, 2)) // size * size
        self._unknown: set[Command] = set()
        self._addressed = struct.Struct(f"{self.order}BBxBI")  # with a count and an extension

    def ask(
        self, purpose: str, command: Command, form: str = "", *fields: Any, least: int = 0
    ) -> bytes:
        """The reply without its first byte, of `least` bytes or more. `form` is as for `struct`."""
        reply = self.link.exchange(purpose, self._packet(command, form, *fields))
        return self._checked(purpose, reply or b"", 1 + least)[1:]

    def upload(self, purpose: str, address: int, extension: int, size: int) -> bytes:
        """Up to `longest_upload` bytes of memory."""
        count, end = size // self.granularity, self.granularity + size
        short = self._addressed.pack(Command.SHORT_UPLOAD, count, extension, address)
        plain = bytes([Command.UPLOAD, count])
        return self._access(purpose, address, extension, short, plain, end)[self.granularity : end]

    def download(self, purpose: str, address: int, extension: int, data: bytes) -> None:
        """Up to `longest_download` bytes. No other method changes the ECU's memory."""
        count = len(data) // self.granularity
        short = self._addressed.pack(Command.SHORT_DOWNLOAD, count, extension, address) + data
        plain = bytes([Command.DOWNLOAD, count]).ljust(self.granularity, b"\0") + data
        self._access(purpose, address, extension, short, plain, 1)

    def text_at(self, purpose: str, address: int, extension: int, length: int) -> bytes:
        """Where an address holds several bytes, it may hold one character or several."""
        self.ask(purpose, Command.SET_MTA, "2xBI", extension, address)
        text = self._upload_onwards(purpose, length * self.granularity)
        return text if self.granularity == 1 else text.replace(b"\0", b"")[:length]

    def identification(self, kind: int) -> bytes:
        """What GET_ID gives, or nothing if the ECU does not have that kind."""
        purpose = "identify itself"
        try:
            reply = self.ask(purpose, Command.GET_ID, "B", kind, least=7)
            length = min(struct.unpack_from(f"{self.order}I", reply, 3)[0], _LONGEST_NAME)
            text = reply[7:] if reply[0] & 1 else self._upload_onwards(purpose, length)
        except RefusalError:
            return b""
        return text[:length].rstrip(b"\0 ")

    def unlock(self, resource: Resource, key_of: Callable[[int, bytes], bytes]) -> None:
        purpose, most = f"unlock {resource.name}", self.longest_command - 2
        reply = self.ask(purpose, Command.GET_SEED, "BB", 0, resource, least=1)
        length, seed = reply[0], reply[1 : 1 + most]
        while len(seed) < length:
            seed += self.ask(purpose, Command.GET_SEED, "BB", 1, resource, least=2)[1 : 1 + most]
        key = key_of(int(resource), seed[:length]) if length else b""
        for at in range(0, len(key), most):
            part = key[at : at + most]
            self.ask(purpose, Command.UNLOCK, f"B{len(part)}s", len(key) - at, part)

    def _upload_onwards(self, purpose: str, size: int) -> bytes:
        data, each = b"", self.granularity
        while len(data) < size:
            count = -(-min(size - len(data), self.longest_upload) // each)
            end = each - 1 + count * each
            data += self.ask(purpose, Command.UPLOAD, "B", count, least=end)[each - 1 : end]
        return data

    def _access(
        self, purpose: str, address: int, extension: int, short: bytes, plain: bytes, least: int
    ) -> bytes:
        """By the one command that holds the address, or else by two."""
        if len(short) <= self.longest_command and short[0] not in self._unknown:
            try:
                return self._sequence(purpose, [short], least)
            except RefusalError as refusal:
                if refusal.code != Error.ERR_CMD_UNKNOWN:
                    raise
                self._unknown.add(Command(short[0]))
        place = self._packet(Command.SET_MTA, "2xBI", extension, address)
        return self._sequence(purpose, [place, plain], least)

    def _sequence(
        self, purpose: str, packets: list[bytes], least: int, may_lose: bool = True
    ) -> bytes:
        """If a packet is lost, it starts over once: the ECU's address may have moved on."""
        for packet in packets:
            if (reply := self.link.exchange(purpose, packet, may_lose)) is None:
                return self._sequence(purpose, packets, least, may_lose=False)
            checked = self._checked(purpose, reply, least if packet is packets[-1] else 1)
        return checked

    def _packet(self, command: Command, form: str, *fields: Any) -> bytes:
        return struct.pack(f"{self.order}B{form}", command, *fields)

    def _checked(self, purpose: str, reply: bytes, least: int) -> bytes:
        if len(reply) >= least and reply[0] == Packet.RESPONSE:
            return reply
        if len(reply) > 1 and reply[0] == Packet.ERROR:
            error = next((error for error in Error if error == reply[1]), None)
            why = (
                f"error 0x{reply[1]:02X}" if error is None else error.name + _ADVICE.get(error, "")
            )
            refusal = RefusalError(f"{self.ecu} refuses to {purpose}: {why}")
            refusal.code = reply[1]
            raise refusal
        raise DataError(f"{self.ecu} gave too short an answer when asked to {purpose}")

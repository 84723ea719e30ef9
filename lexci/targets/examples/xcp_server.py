"""The ECU's side of XCP, for simulated ECUs: memory access and dynamic DAQ lists.

It shares no code with lexci's client, so that a mistake in one shows in the other.
"""

import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

UNKNOWN, SYNTAX, OUT_OF_RANGE, WRITE_PROTECTED, ACCESS_DENIED = 0x20, 0x21, 0x22, 0x23, 0x24
_CONNECT, _SYNCH_REPLY = 0xFF, 0x00


class ErrorReply(Exception):
    """Its argument is the error's code."""


class Region(NamedTuple):
    address: int
    data: bytearray | mmap.mmap
    is_writable: bool = False
    extension: int = 0


@dataclass
class DaqList:
    odts: list[list[tuple[int, int, int]]] = field(default_factory=list)  # extension, address, size
    event: int = 0
    has_timestamp: bool = False
    is_selected: bool = False
    is_running: bool = False


@dataclass
class XcpServer:
    regions: Sequence[Region]
    longest_packet: int = 248  # 8 on CAN
    order: str = "<"
    granularity: int = 1  # the bytes at one address
    identification_field: int = 0  # 0: a DAQ packet has a number of its own; 1 to 3: its list's too
    fixed_timestamp: int = 0  # its bytes

    def __post_init__(self) -> None:
        self.is_connected = False
        self.lists: list[DaqList] = []
        self.place = (0, 0)  # the extension and the address for the next transfer
        self._entry = (0, 0, 0)  # the list, the ODT and the entry to be written next
        # By each command's code: the form of its fields, and what answers it.
        self.commands: dict[int, tuple[str, Callable[..., bytes | None]]] = {
            0xFF: ("x", self._connect),
            0xFE: ("", self.disconnect),
            0xFD: ("", lambda: bytes(5)),  # GET_STATUS: nothing is locked
            0xFC: ("", self._synch),
            0xF6: ("2xBI", self._set_place),
            0xF5: ("B", self._upload),
            0xF4: ("BxBI", self._upload),
            0xF0: ("B2x*" if self.granularity == 4 else "B*", self._download),
            0xED: ("BxBI*", self._download),
            0xDA: ("", self._daq_processor),
            0xD9: ("", self._daq_resolution),
            0xD6: ("", self.lists.clear),
            0xD5: ("xH", lambda count: self.lists.extend(DaqList() for _ in range(count))),
            0xD4: ("xHB", lambda n, count: self.lists[n].odts.extend([] for _ in range(count))),
            0xD3: (
                "xHBB",
                lambda n, odt, count: self.lists[n].odts[odt].extend([(0, 0, 0)] * count),
            ),
            0xE2: ("xHBB", self._point_at_entry),
            0xE1: ("xBBI", self._write_entry),
            0xE0: ("BHH2x", self._set_mode),
            0xDE: ("BH", self._start_one),
            0xDD: ("B", self._start_selected),
        }

    def answer(self, packet: bytes) -> bytes | None:
        if not packet or not (self.is_connected or packet[0] == _CONNECT):
            return None
        try:
            if packet[0] not in self.commands:
                raise ErrorReply(UNKNOWN)
            form, command = self.commands[packet[0]]
            fields = struct.Struct(f"{self.order}x{form.rstrip('*')}")
            rest = [packet[fields.size :]] if form.endswith("*") else []
            return b"\xff" + (command(*fields.unpack_from(packet), *rest) or b"")
        except ErrorReply as error:
            return bytes([0xFE, error.args[0]])
        except struct.error:
            return bytes([0xFE, SYNTAX])
        except IndexError:
            return bytes([0xFE, OUT_OF_RANGE])

    def samples(self, event: int) -> Iterator[bytes]:
        for number, daq in enumerate(self.lists):
            for index, odt in enumerate(daq.odts if daq.is_running and daq.event == event else ()):
                if self.identification_field:
                    form = {1: "BB", 2: "BH", 3: "BxH"}[self.identification_field]
                    header = struct.pack(self.order + form, index, number)
                else:
                    header = bytes([self._first_packet(number) + index])
                timestamp = b"\xaa" * self.fixed_timestamp * (daq.has_timestamp and not index)
                yield header + timestamp + b"".join(self.read(*entry) for entry in odt if entry[2])

    def disconnect(self) -> None:
        self.is_connected = False
        self._start_selected(0)

    def read(self, extension: int, address: int, size: int) -> bytes:
        region, stretch = self._find(extension, address, size)
        return bytes(region.data[stretch])

    def write(self, extension: int, address: int, data: bytes) -> None:
        region, stretch = self._find(extension, address, len(data))
        if not region.is_writable:
            raise ErrorReply(WRITE_PROTECTED)
        region.data[stretch] = data

    def _find(self, extension: int, address: int, size: int) -> tuple[Region, slice]:
        for region in self.regions:
            start = (address - region.address) * self.granularity
            if region.extension == extension and 0 <= start <= len(region.data) - size:
                return region, slice(start, start + size)
        raise ErrorReply(ACCESS_DENIED)

    def _connect(self) -> bytes:
        self.is_connected, longest = True, self.longest_packet
        mode = (self.order == ">") | self.granularity // 2 << 1
        return struct.pack(f"{self.order}BBBHBB", 0x05, mode, longest, longest, 1, 1)

    def _synch(self) -> None:
        raise ErrorReply(_SYNCH_REPLY)

    def _set_place(self, extension: int, address: int) -> None:
        self.place = extension, address

    def _upload(self, count: int, *place: int) -> bytes:
        extension, address = place or self.place
        if (1 + count) * self.granularity > self.longest_packet:
            raise ErrorReply(OUT_OF_RANGE)
        self.place = extension, address + count
        return bytes(self.granularity - 1) + self.read(extension, address, count * self.granularity)

    def _download(self, count: int, *place_and_data: Any) -> None:
        *place, data = place_and_data
        extension, address = place or self.place
        if len(data) < count * self.granularity:
            raise ErrorReply(OUT_OF_RANGE)
        self.write(extension, address, data[: count * self.granularity])
        self.place = extension, address + count

    def _daq_processor(self) -> bytes:
        properties = 0x11 if self.fixed_timestamp else 0x01
        return struct.pack(
            f"{self.order}BHHBB", properties, 0, 1, 0, self.identification_field << 6
        )

    def _daq_resolution(self) -> bytes:
        timestamp = self.fixed_timestamp and self.fixed_timestamp | 0x38  # fixed, in microseconds
        longest = self.longest_packet - self.granularity
        return struct.pack(f"{self.order}5BH", self.granularity, longest, 1, 0, timestamp, 1)

    def _point_at_entry(self, number: int, odt: int, entry: int) -> None:
        self._entry = number, odt, entry

    def _write_entry(self, count: int, extension: int, address: int) -> None:
        number, odt, entry = self._entry
        size = len(self.read(extension, address, count * self.granularity))
        self.lists[number].odts[odt][entry] = extension, address, size
        self._entry = number, odt, entry + 1

    def _set_mode(self, mode: int, number: int, event: int) -> None:
        if self.fixed_timestamp and not mode & 0x10:
            raise ErrorReply(SYNTAX)
        self.lists[number].event, self.lists[number].has_timestamp = event, bool(mode & 0x10)

    def _start_one(self, mode: int, number: int) -> bytes:
        if mode == 2:
            self.lists[number].is_selected = True
        else:
            self.lists[number].is_running = mode == 1
        return bytes([self._first_packet(number)])

    def _start_selected(self, mode: int) -> None:
        for daq in self.lists:
            if daq.is_selected or mode == 0:
                daq.is_running, daq.is_selected = mode == 1, False

    def _first_packet(self, number: int) -> int:
        return sum(len(daq.odts) for daq in self.lists[:number])

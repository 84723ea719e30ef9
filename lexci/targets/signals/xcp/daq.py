"""Data acquisition (DAQ): the ECU samples variables at its own events, and sends them unasked.

It sends a list for each event. A list has one or more packets, called ODTs, and each of those has
entries: stretches of memory.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from lexci.core.errors import DataError
from lexci.targets.signals.inbox import Inbox
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.xcp.a2l.interface import Event, StaticList
from lexci.targets.signals.xcp.protocol import Command
from lexci.targets.signals.xcp.session import Session
from lexci.targets.signals.xcp.variable import Variable

# What a packet begins with, by the ECU's type of identification field: its ODT, and its list.
_HEADERS = ("B", "BB", "BH", "BxH")
_DYNAMIC, _OVERLOAD_IN_PID = 0x01, 0x40  # of the ECU's properties
_FIXED_TIMESTAMP, _WITH_TIMESTAMP = 0x08, 0x10
_STOP_ALL, _START_SELECTED, _SELECT = 0, 1, 2
_HALF = 4  # bytes
_WHOLE_BYTES = 0xFF  # in place of a bit's number


class _Entry(NamedTuple):
    address: int
    extension: int
    size: int  # in bytes


class _Limits(NamedTuple):
    """In bytes, but for `entries`."""

    room: int  # in a packet, after its header
    timestamp: int  # in a list's first packet
    step: int  # of which an entry's address and size are multiples
    longest_entry: int
    entries: int  # in an ODT

    @property
    def most(self) -> int:
        return min(self.room, self.entries * self.longest_entry)


@dataclass
class _List:
    number: int
    event: Event
    odts: list[list[_Entry]] = field(default_factory=lambda: [[]])
    offsets: dict[Variable, int] = field(default_factory=dict)  # in all its entries, joined
    received: list[bytes] = field(default_factory=list)  # of the present sample

    def add(self, variable: Variable, limits: _Limits, granularity: int) -> None:
        """A number stays in one packet, since a loss can join packets of two samples.

        One of 8 bytes that does not fit goes in halves. Then only its last digits can be off.
        """
        lead = variable.address * granularity % limits.step
        start = variable.address * granularity - lead
        size = -(-(lead + variable.size) // limits.step) * limits.step
        part = size if size <= limits.most else max(_HALF, limits.step)
        for first in range(start, start + size, part):
            if self._room(limits) < part:
                if not self.odts[-1]:  # beside the timestamp; no packet may be empty
                    self.odts[-1].append(
                        _Entry(first // granularity, variable.extension, limits.step)
                    )
                self.odts.append([])
            self.offsets.setdefault(variable, lead + sum(e.size for odt in self.odts for e in odt))
            for at in range(first, first + part, limits.longest_entry):
                length = min(limits.longest_entry, first + part - at)
                self.odts[-1].append(_Entry(at // granularity, variable.extension, length))

    def _room(self, limits: _Limits) -> int:
        odt, timestamp = self.odts[-1], limits.timestamp if len(self.odts) == 1 else 0
        free = limits.room - timestamp - sum(entry.size for entry in odt)
        return min(free, (limits.entries - len(odt)) * limits.longest_entry)


class Acquisition(Inbox):
    """Making one starts it."""

    def __init__(
        self,
        phases: Phases,
        session: Session,
        events: Mapping[Variable, Event],
        static_lists: Sequence[StaticList],
    ) -> None:
        super().__init__(phases)
        self._session, self._events = session, events
        self._ask = ask = partial(session.ask, "set up DAQ")
        properties, first, key = struct.unpack_from(
            "B4xBB", ask(Command.GET_DAQ_PROCESSOR_INFO, least=7)
        )
        step, longest, mode = struct.unpack_from(
            "BB2xB", ask(Command.GET_DAQ_RESOLUTION_INFO, least=5)
        )
        self._header = struct.Struct(session.order + _HEADERS[key >> 6])
        self._odt_bits = 0x7F if properties & _OVERLOAD_IN_PID else 0xFF
        self._timestamp = mode & 7 if mode & _FIXED_TIMESTAMP else 0
        room, step = session.longest_sample - self._header.size, max(step, session.granularity)
        if min(room - self._timestamp, longest) < step or self._header.size % session.granularity:
            raise DataError(f"{session.ecu} has a form of DAQ that lexci lacks; poll it instead")
        groups: dict[tuple[Event, int], list[Variable]] = {}
        for variable, event in events.items():
            extension = variable.extension if key & 0x30 else 0  # some lists take only one
            groups.setdefault((event, extension), []).append(variable)
        limits = _Limits(room, self._timestamp, step, longest // step * step, entries=0xFF)
        ask(Command.START_STOP_SYNCH, "B", _STOP_ALL)
        if properties & _DYNAMIC:
            lists = [
                self._filled(_List(number, event), variables, limits)
                for number, ((event, _), variables) in enumerate(groups.items(), first)
            ]
            self._allocate(lists)
        else:
            free = sorted(static_lists, key=lambda static: (static.event is None, static.odts))
            lists = [self._static(free, event, held, limits) for (event, _), held in groups.items()]
        self._packets: dict[tuple[int, ...], tuple[_List, int, int]] = {}  # by their headers
        for each in lists:
            self._select(each)
        session.link.listen(self)
        ask(Command.START_STOP_SYNCH, "B", _START_SELECTED)

    def take(self, packet: bytes) -> None:
        start = self._header.size
        odt, *number = self._header.unpack_from(packet.ljust(start))
        if (known := self._packets.get((odt & self._odt_bits, *number))) is None:
            return
        sampled, index, size = known
        if index == 0:
            sampled.received, start = [], start + self._timestamp
        if len(packet) < start + size:
            self.garble(f"a DAQ packet has {len(packet)} bytes, not {start + size}")
        if len(packet) < start + size or index != len(sampled.received):
            sampled.received = []  # this sample is not whole
            return
        sampled.received.append(packet[start : start + size])
        if len(sampled.received) == len(sampled.odts):
            data = b"".join(sampled.received)
            try:
                self.put({v: v.decode(data[at : at + v.size]) for v, at in sampled.offsets.items()})
            except DataError as error:
                self.break_off(str(error))

    def hint(self, key: Any) -> str:
        event = self._events[key].names[0]
        return f"the ECU is frozen, has restarted or is unplugged, or its event {event} has ceased"

    def _filled(self, empty: _List, variables: list[Variable], limits: _Limits) -> _List:
        for variable in sorted(variables, key=lambda variable: -variable.size):
            empty.add(variable, limits, self._session.granularity)
        return empty

    def _allocate(self, lists: list[_List]) -> None:
        self._ask(Command.FREE_DAQ)
        self._ask(Command.ALLOC_DAQ, "xH", len(lists))
        for each in lists:
            self._ask(Command.ALLOC_ODT, "xHB", each.number, len(each.odts))
        for each in lists:
            for index, odt in enumerate(each.odts):
                self._ask(Command.ALLOC_ODT_ENTRY, "xHBB", each.number, index, len(odt))

    def _static(
        self, free: list[StaticList], event: Event, variables: list[Variable], limits: _Limits
    ) -> _List:
        for static in free:
            own = limits._replace(entries=static.entries)
            needed = min(max(variable.size for variable in variables), _HALF)
            if static.event in (None, event.number) and own.most >= needed:
                filled = self._filled(_List(static.number, event), variables, own)
                if len(filled.odts) <= static.odts:
                    free.remove(static)
                    self._ask(Command.CLEAR_DAQ_LIST, "xH", static.number)
                    return filled
        raise DataError(
            f"{self._session.ecu} has static DAQ lists, and the A2L file has none for the event "
            f"{event.names[0]} that holds {', '.join(map(str, variables))}"
        )

    def _select(self, each: _List) -> None:
        ask, granularity = self._ask, self._session.granularity
        for index, odt in enumerate(each.odts):
            ask(Command.SET_DAQ_PTR, "xHBB", each.number, index, 0)
            for address, extension, size in odt:
                ask(
                    Command.WRITE_DAQ, "BBBI", _WHOLE_BYTES, size // granularity, extension, address
                )
        mode = _WITH_TIMESTAMP if self._timestamp else 0
        ask(Command.SET_DAQ_LIST_MODE, "BHHBB", mode, each.number, each.event.number, 1, 0)
        is_absolute = self._header.size == 1
        reply = ask(Command.START_STOP_DAQ_LIST, "BH", _SELECT, each.number, least=int(is_absolute))
        for index, odt in enumerate(each.odts):
            header = (reply[0] + index,) if is_absolute else (index, each.number)
            self._packets[header] = each, index, sum(entry.size for entry in odt)

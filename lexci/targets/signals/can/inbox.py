"""Takes the signals that lexci listens to from the frames of a bus."""

import can

from lexci.targets.signals.can.addressing import Addressing, group, is_same_route, placeholders
from lexci.targets.signals.can.layout import Message, Place
from lexci.targets.signals.inbox import Inbox
from lexci.targets.signals.phases import STALE_CYCLES, Phases

_UNKNOWN_CYCLE = 0.1  # seconds


class FrameInbox(Inbox):
    def __init__(self, phases: Phases, addressing: Addressing, senders: dict[Place, int]) -> None:
        """`senders` gets the id with which each signal first came. It outlasts an inbox."""
        super().__init__(phases)
        self._addressing, self._senders = addressing, senders
        self._by_kind: dict[tuple[int, bool], dict[Message, list[Place]]] = {}
        for place in phases.longest_age:
            messages = self._by_kind.setdefault(_kind(*place.message.key), {})
            messages.setdefault(place.message, []).append(place)
        self._near_misses: dict[Place, str] = {}
        self._frames = self._error_frames = 0

    def take(self, frame: can.Message) -> None:
        self._error_frames += frame.is_error_frame
        if frame.is_error_frame or frame.is_remote_frame:
            return
        self._frames += 1
        number, is_extended = frame.arbitration_id, frame.is_extended_id
        for message, places in self._by_kind.get(_kind(number, is_extended), {}).items():
            if self._addressing.belongs(number, is_extended, message):
                with self._changed:  # so that a frame's signals change together
                    for place in places:
                        self._take(place, number, bytes(frame.data))
            elif message.is_j1939 or number >> 8 & 0xFF == message.id >> 8 & 0xFF:
                hint = f"0x{number:X} came, so if that is the one, put it under target.can.ids"
                self._near_misses |= dict.fromkeys(places, hint)

    def _take(self, place: Place, number: int, data: bytes) -> None:
        message = place.message
        has_page = all(max(multiplexer.bits) < 8 * len(data) for multiplexer, _ in place.conditions)
        if has_page and not place.is_in(data):
            self._near_misses[place] = "only other pages of its message came"
            return
        if len(data) < message.length:
            self.garble(f"{message} has {len(data)} bytes, not {message.length}")
            return
        value = place.to_value(place.raw_in(data))
        if placeholders(message):
            first = self._senders.get(place)
            if first is None or not is_same_route(message, first, number):
                if place.span.is_outside_range(value):  # it sends only the PGN's other signals
                    self._near_misses[place] = f"0x{number:X} came, but says it is not available"
                    return
                if self._senders.setdefault(place, number) != number:
                    self.break_off(
                        f"{place} comes as both 0x{first:X} and 0x{number:X}; choose one, as in "
                        f"target.can.ids: {{{message.name}: 0x{first:X}}}"
                    )
                    return
        self.put({place: value})

    def wait_for_first(self, seconds: float) -> None:
        """And until a second sender of a signal would have shown."""
        super().wait_for_first(seconds)
        if cycles := [p.cycle or _UNKNOWN_CYCLE for p in self._times if placeholders(p.message)]:
            self._wait(lambda: False, min(seconds, STALE_CYCLES * max(cycles)))

    def hint(self, key: Place) -> str:
        if self._error_frames:
            return f"{self._error_frames} error frames came, so check bitrate and termination"
        if key in self._values:
            return super().hint(key)
        if key in self._near_misses:
            return self._near_misses[key]
        if self._frames:
            return f"{self._frames} other frames came, so check its sender and the DBC"
        return "the bus is silent, so check channel, bitrate, cable and power"


def _kind(number: int, is_extended: bool) -> tuple[int, bool]:
    """The same for all frames that could belong to one message."""
    return group(number) if is_extended else number, is_extended

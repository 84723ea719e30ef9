"""Packs the signals that lexci sends into frames."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

import can

from lexci.core.errors import DataError
from lexci.targets.signals.can.layout import Message, Place
from lexci.targets.signals.quantity import Settings

_Raw = dict[Place, float]


class Packer:
    """Each message that has a signal in the safe state is always sent, with each of its pages."""

    def __init__(
        self, safe: Settings, counters: Collection[Place], checksum: Callable[..., Any] | None
    ) -> None:
        self._safe, self._counters, self._checksum = safe, counters, checksum
        self._counts: Counter[Place] = Counter()
        self.pages: dict[Message, list[dict[Place, int]]] = {}
        for place in (*safe, *counters):
            pages, page = self.pages.setdefault(place.message, []), place.page
            if not any(page.items() <= other.items() for other in pages):
                pages[:] = [*(other for other in pages if not other.items() <= page.items()), page]
        for place in (*safe, *counters):
            if any(place in page for page in self.pages[place.message]):
                raise DataError(f"{place} is a multiplexer, which lexci sets by itself; remove it")
        by_id: dict[tuple[int, bool], Message] = {}
        for message in self.pages:
            if message.unsendable:
                raise DataError(message.unsendable)
            if (first := by_id.setdefault(message.key, message)) is not message:
                raise DataError(f"{first} and {message} have the same id; send only one of them")

    def frames(self, settings: Settings) -> list[can.Message]:
        """Signals that are not among the settings have their safe values."""
        return [
            can.Message(
                arbitration_id=message.id,
                is_extended_id=message.is_extended,
                is_fd=message.is_fd,
                bitrate_switch=message.bitrate_switch,
                data=self._with_checksum(message, _packed(message, raw)),
            )
            for message, raw in self._contents(settings)
        ]

    def check(self, settings: Settings, varying: Collection[Place]) -> None:
        """Decodes the frames of these settings, and raises unless they say what is meant.

        The checksum's own signal may stand among the safe ones. So the checksum function may change
        any signal but a multiplexer, a counter and the `varying` ones.
        """
        rehearsal = Packer(self._safe, self._counters, self._checksum)  # with counters of its own
        unsent = {**self._safe, **settings}
        for message, raw in rehearsal._contents(settings):
            data = _packed(message, raw)
            _compare(data, raw, "since the DBC gives its bits to another signal too")
            kept = {*varying, *self._counters, *(place.multiplexer for place in raw)}
            _compare(
                self._with_checksum(message, data),
                {place: raw[place] for place in raw if place in kept},
                "since the checksum function changes it",
            )
            unsent = {place: value for place, value in unsent.items() if place not in raw}
        if unsent:
            raise DataError(f"{next(iter(unsent))} would be in none of the frames")

    def _contents(self, settings: Settings) -> Iterator[tuple[Message, _Raw]]:
        """For each frame, the raw value of each signal in it."""
        values = {**self._safe, **settings}
        for message, pages in self.pages.items():
            for page in pages:
                raw: _Raw = {}
                self._fill(raw, message, None, page, values)
                yield message, raw

    def _fill(
        self, raw: _Raw, message: Message, above: Place | None, page: Settings, values: Settings
    ) -> None:
        """Adds the signals under one multiplexer, or under none."""
        for place in message.places:
            if place.multiplexer is not above or not (above is None or place.is_on(raw[above])):
                continue
            if place.codec is None:
                if place.bits and min(place.bits) >= 8 * message.length:
                    continue  # it lies past the frame's end
                raise DataError(f"{place} is sent too, but {place.flaw}")
            if place in page:
                raw[place] = page[place]
            elif place in self._counters:
                raw[place] = place.to_raw(self._count(place))
            else:
                raw[place] = place.to_raw(values[place]) if place in values else _start(place)
            if place.is_multiplexer:
                self._fill(raw, message, place, page, values)

    def _count(self, place: Place) -> float:
        span = place.span
        values = round((span.high - span.low) / span.resolution) + 1
        self._counts[place] += 1
        return span.low + span.resolution * ((self._counts[place] - 1) % values)

    def _with_checksum(self, message: Message, data: bytes) -> bytes:
        if self._checksum is None:
            return data
        result = self._checksum(message.name, bytearray(data))
        if not isinstance(result, bytes | bytearray) or len(result) != message.length:
            raise DataError(
                f"the checksum function gave {result!r:.80}, "
                f"not the {message.length} bytes of {message}"
            )
        return bytes(result)


def _start(place: Place) -> float:
    """Its raw start value."""
    lack, signal = f"{place} is sent too, and", place.signal
    if not place.start:
        raise DataError(f"{lack} has no start value in the DBC; add it")
    try:
        raw = int(place.start) if place.start.isdecimal() else float(place.start)
        raw = raw if signal.is_float else round(raw)
    except (ValueError, OverflowError):
        raise DataError(f"{lack} its start value {place.start:.40} is no number; add it") from None
    if signal.is_signed and not signal.is_float and raw >> (signal.length - 1) == 1:
        raw -= 2**signal.length  # it is written as its bits
    # A start value of its own may mean "not available". The default was not chosen for it.
    if not place.has_own_start and place.span.is_outside_range(value := place.to_value(raw)):
        raise DataError(f"{lack} the default start value, {value:g}, is outside its range; add it")
    return raw


def _packed(message: Message, raw: _Raw) -> bytes:
    number = 0
    if message.is_j1939:  # bits of no signal say "not available"; zeros would be a command
        number = 2 ** (8 * message.length) - 1
        for place in raw:
            number &= ~place.mask
    for place, value in raw.items():
        number |= place.packed(value)
    return number.to_bytes(message.length, "little")


def _compare(data: bytes, meant: _Raw, why: str) -> None:
    for place, raw in meant.items():
        found = place.raw_in(data)
        slack = 2.0 ** {16: -10, 32: -23}.get(len(place.bits), -52) if place.signal.is_float else 0
        is_same = found == raw or (slack and math.isclose(found, raw, rel_tol=slack, abs_tol=1e-7))
        if not is_same:
            sent, wanted = place.to_value(found), place.to_value(raw)
            cause = "since its float is too small" if math.isinf(found) else why
            raise DataError(f"{place} would be sent as {sent:g}, not {wanted:g}, {cause}")

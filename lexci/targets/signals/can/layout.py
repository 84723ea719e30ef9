"""How messages are sent, and how their signals lie in frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lexci.core.errors import DataError
from lexci.targets.signals.quantity import Quantity


@dataclass(eq=False)
class Message:
    name: str
    file: str
    id: int
    is_extended: bool
    length: int  # in bytes
    cycle: float  # in seconds; 0 if unknown
    is_fd: bool
    bitrate_switch: bool
    is_j1939: bool
    has_configured_id: bool
    unsendable: str  # a flaw that bars only sending it
    places: list["Place"] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return f"{self.name} (0x{self.id:X})"

    @property
    def key(self) -> tuple[int, bool]:
        return self.id, self.is_extended


@dataclass(eq=False)
class Place:
    """Where a signal travels. Two names for one signal give the same place."""

    message: Message
    name: str
    codec: Any = None  # a cantools message with just this signal; None if it is too flawed
    flaw: str = ""  # why a config cannot name it
    bits: frozenset[int] = frozenset()  # counted from the lowest of the first byte
    multiplexer: "Place | None" = None
    pages: tuple[range, ...] = ()  # the multiplexer's raw values with which a frame holds it
    start: str = ""  # the raw start value, as the DBC spells it
    has_own_start: bool = False

    def __str__(self) -> str:
        return f"{self.name} in {self.message}"

    @property
    def signal(self) -> Any:
        return self.codec.signals[0]

    @cached_property
    def mask(self) -> int:
        return sum(1 << bit for bit in self.bits)

    @cached_property
    def is_multiplexer(self) -> bool:
        return any(place.multiplexer is self for place in self.message.places)

    @property
    def conditions(self) -> Iterator[tuple["Place", tuple[range, ...]]]:
        """The multiplexers above it, the outermost first, each with the pages that hold it."""
        if self.multiplexer is not None:
            yield from self.multiplexer.conditions
            yield self.multiplexer, self.pages

    @property
    def page(self) -> dict["Place", int]:
        """Raw values of the message's multiplexers with which a frame holds the signal."""
        return {multiplexer: pages[0][0] for multiplexer, pages in self.conditions}

    @cached_property
    def cycle(self) -> float:
        """Seconds from one value to the next, if multiplexed pages take turns; 0 if unknown."""
        pages = {tuple(place.conditions) for place in self.message.places}
        return self.message.cycle * (len(pages - {()}) if self.multiplexer else 1)

    def is_on(self, page: float) -> bool:
        return any(pages.start <= page < pages.stop for pages in self.pages)

    def is_in(self, data: bytes) -> bool:
        if (multiplexer := self.multiplexer) is None:
            return True
        return multiplexer.is_in(data) and self.is_on(multiplexer.raw_in(data))

    def raw_in(self, data: bytes) -> float:
        whole = data.ljust(self.message.length, b"\0")
        raw: float = self.codec.decode_simple(whole, False, False)[self.signal.name]
        return raw

    def packed(self, raw: float) -> int:
        """A frame with just this signal, as a number whose lowest byte is the first."""
        try:
            data = self.codec.encode({self.signal.name: raw}, scaling=False, strict=False)
        except Exception:  # each of bitstruct's two implementations has errors of its own
            raise DataError(f"{self} has no room for the raw value {raw:g}") from None
        return int.from_bytes(data, "little")

    def to_raw(self, value: float) -> float:
        raw: float = self.signal.conversion.numeric_scaled_to_raw(value)
        return raw

    def to_value(self, raw: float) -> float:
        return float(self.signal.offset + self.signal.scale * raw)

    def refuse_overlap(self) -> None:
        """Then the DBC is wrong about one of the two signals, and it may be this one."""
        if self.multiplexer:
            self.multiplexer.refuse_overlap()
        mine = dict(self.conditions)
        for other in self.message.places:
            is_apart = any(
                multiplexer in mine and not _meet(pages, mine[multiplexer])
                for multiplexer, pages in other.conditions
            )
            if other is not self and self.bits & other.bits and not is_apart:
                problem = f"{self} shares bits with {other.name}; remove one of them"
                raise DataError(f"{self.message.file} is flawed: {problem}")

    def quantity(self, name: str) -> Quantity:
        signal = self.signal
        low, high = -math.inf, math.inf
        if not signal.is_float:
            first = -(2 ** (signal.length - 1)) if signal.is_signed else 0
            ends = (first, first + 2**signal.length - 1)
            low, high = sorted(signal.offset + signal.scale * raw for raw in ends)
        if signal.minimum or signal.maximum:  # [0|0] stands for no range
            low, high = max(low, signal.minimum), min(high, signal.maximum)
        return Quantity(
            name,
            unit=signal.unit or "",
            low=low,
            high=high,
            resolution=0.0 if signal.is_float else abs(signal.scale),
            offset=signal.offset,
            cycle=self.cycle,
            place=self,
            choices={
                str(text): signal.offset + signal.scale * raw
                for raw, text in (signal.choices or {}).items()
            },
        )

    @cached_property
    def span(self) -> Quantity:
        return self.quantity(self.name)


def _meet(some: tuple[range, ...], others: tuple[range, ...]) -> bool:
    return any(a.start < b.stop and b.start < a.stop for a in some for b in others)

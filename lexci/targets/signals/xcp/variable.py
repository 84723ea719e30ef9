"""One number in an ECU's memory: where it lies, and what its bytes mean."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property

from lexci.core.errors import DataError
from lexci.targets.signals.quantity import Quantity
from lexci.targets.signals.xcp.conversion import Conversion

_ROUNDING = 1e-9
_LARGEST_FLOAT = {"e": 65504.0, "f": 3.4028234663852886e38, "d": 1.7976931348623157e308}


@dataclass(frozen=True, eq=False)
class Variable:
    """A measurement or a characteristic, or one element of it."""

    name: str
    address: int
    extension: int
    code: str  # its type, as `struct` spells it
    is_big_endian: bool
    conversion: Conversion
    limits: tuple[float, float]
    unit: str = ""
    has_swapped_words: bool = False
    mask: int = 0  # the bits that are its own; 0: all
    shift: int = 0  # to the right, after the mask
    sign_bit: int = 0  # after the shift; 0: it has none
    error_mask: int = 0
    events: tuple[int, ...] = ()  # on which it can be sampled, the default one first
    segment: int = 0  # of calibration memory
    unwritable: str = ""  # why

    def __str__(self) -> str:
        return self.name

    @cached_property
    def size(self) -> int:
        return struct.calcsize(f"<{self.code}")

    @cached_property
    def is_float(self) -> bool:
        return self.code in _LARGEST_FLOAT

    @cached_property
    def raw_range(self) -> tuple[float, float]:
        if self.is_float:
            return -_LARGEST_FLOAT[self.code], _LARGEST_FLOAT[self.code]
        if self.sign_bit:
            return -self.sign_bit, self.sign_bit - 1
        return 0, _shifted(self._own_bits, self.shift)

    def decode(self, data: bytes) -> float:
        """Raises if the ECU marks the value as invalid."""
        raw = self._raw(data)
        for low, high, text in self.conversion.statuses:
            if low <= raw <= high:
                raise DataError(f"{self} is invalid: the ECU reports {text}")
        if not math.isfinite(value := self.conversion.to_physical(raw)):
            raise DataError(f"{self} is invalid: its raw value {raw:g} has no physical one")
        return value

    def encode(self, value: float, present: bytes = b"") -> bytes:
        """With a mask, the other bits stay as they are in `present`."""
        low, high = self.limits
        slack = self._slack(value)
        if not low - slack <= value <= high + slack:
            raise DataError(f"{self} takes {low:g} to {high:g}, not {value:g}")
        raw = self.nearest_raw(value, low, high)
        if self.is_float:
            return self._ordered(struct.pack(f"<{self.code}", raw))
        bits = int(raw) << self.shift & self._own_bits
        if present:
            bits |= int.from_bytes(self._ordered(present), "little") & ~self._own_bits
        return self._ordered(bits.to_bytes(self.size, "little"))

    def nearest_raw(self, value: float, low: float, high: float) -> float:
        """The one whose physical value is closest to `value`, from `low` to `high`."""
        to_physical, to_raw = self.conversion.to_physical, self.conversion.to_raw
        exact, (least, most) = to_raw(value) if to_raw else math.nan, self.raw_range
        if self._is_even and least <= exact <= most and low <= to_physical(round(exact)) <= high:
            return round(exact)  # the usual case, quickly
        if self.is_float:
            raws = [exact] if least <= exact <= most else []
        elif least - 1 < exact < most + 1:
            raws = [max(math.floor(exact), least), min(math.ceil(exact), most)]
        else:
            raws = []
        slack = self._slack(value)
        misses = [
            (abs(physical - value), raw)
            for raw in raws
            if low - slack <= (physical := to_physical(raw)) <= high + slack
            and not any(first <= raw <= last for first, last, _ in self.conversion.statuses)
        ]
        if not misses:
            raise DataError(f"{self} has no raw value for {value:g} within {low:g} to {high:g}")
        return min(misses)[1]

    def spoken_for(self, granularity: int) -> set[tuple[int, int]]:
        """Its bits in the ECU's memory, each with its address extension."""
        bits = int.from_bytes(self._ordered(self._own_bits.to_bytes(self.size, "little")), "little")
        first = 8 * granularity * self.address
        return {(self.extension, first + bit) for bit in range(8 * self.size) if bits >> bit & 1}

    def pieces(self, most: int) -> list[slice]:
        """Its bytes in parts that fit a packet. The part that counts most comes last, and whole.

        The ECU runs on between two packets. A float64 that it sees half written is its old value
        to six digits at least, since only the last digits change first. No integer can do that.
        """
        if self.size <= most:
            return [slice(0, self.size)]
        if self.code != "d" or most < 4 or self.has_swapped_words:
            raise DataError(
                f"{self} has {self.size} bytes, but a packet of this ECU holds only {most}; "
                "in parts, its value could be torn"
            )
        if self.is_big_endian:
            return [slice(most, 8), slice(0, most)]
        return [slice(0, 8 - most), slice(8 - most, 8)]

    def quantity(self, name: str, cycle: float = 0.0) -> Quantity:
        conversion, (low, high) = self.conversion, self.limits
        is_stepped = bool(conversion.slope) and not self.is_float
        if is_stepped:
            ends = [conversion.to_physical(raw) for raw in self.raw_range]
            low, high = max(low, min(ends)), min(high, max(ends))
        return (Quantity if conversion.slope else _CurvedQuantity)(
            name,
            self.unit,
            low,
            high,
            resolution=abs(conversion.slope) if is_stepped else 0.0,
            offset=conversion.to_physical(0) if is_stepped else 0.0,
            choices=conversion.choices,
            cycle=cycle,
            place=self,
        )

    @cached_property
    def _own_bits(self) -> int:
        return self.mask or (1 << 8 * self.size) - 1

    @cached_property
    def _is_even(self) -> bool:
        """Whether every whole raw number is a value, and all are equally far apart."""
        return bool(self.conversion.slope) and not (self.is_float or self.conversion.statuses)

    def _slack(self, value: float) -> float:
        return _ROUNDING * (abs(value) + abs(self.conversion.slope or 1.0))

    def _ordered(self, data: bytes) -> bytes:
        """From the ECU's order to little-endian, or back."""
        if self.has_swapped_words:
            data = b"".join(data[at : at + 2] for at in reversed(range(0, len(data), 2)))
        return data[::-1] if self.is_big_endian else data

    def _raw(self, data: bytes) -> float:
        data = self._ordered(data)
        if self.is_float:
            return float(struct.unpack(f"<{self.code}", data)[0])
        bits = int.from_bytes(data, "little")
        if bits & self.error_mask:
            raise DataError(f"{self} is invalid: the ECU has set a bit of its ERROR_MASK")
        raw = _shifted(bits & self._own_bits, self.shift)
        return raw - 2 * self.sign_bit if raw & self.sign_bit else raw


class _CurvedQuantity(Quantity):
    """Its steps are not all alike."""

    def nearest(self, value: float, low: float, high: float) -> float:
        variable: Variable = self.key
        return variable.conversion.to_physical(variable.nearest_raw(value, low, high))


def _shifted(bits: int, right: int) -> int:
    return bits >> right if right >= 0 else bits << -right

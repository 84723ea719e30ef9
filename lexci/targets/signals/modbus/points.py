"""Where a signal lies in a Modbus device, and how its value is stored there."""

import struct
from collections.abc import Sequence

import numpy as np

from lexci.config.modbus import BIT_TABLES, Modbus
from lexci.core.errors import DataError
from lexci.targets.signals.quantity import Quantity, described

TABLES = {
    "holding": "holding register",
    "input": "input register",
    "coil": "coil",
    "discrete": "discrete input",
}
_FORMATS = {
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
}
_LARGEST = {"float32": 3.4028234e38, "float64": 1e300}
_ADDRESSES = 2**16


class Point:
    """A word is a register's 16 bits, or the one bit of a coil or a discrete input."""

    def __init__(self, name: str, section: Modbus) -> None:
        signal = section.signals[name]
        self.name, self.table = name, signal.table
        self.start, self.bit = signal.register, signal.bit
        self.device_id = section.device_id if signal.device_id is None else signal.device_id
        self._scale, self._offset = signal.scale, signal.offset
        kind = "uint16" if signal.is_bit else signal.type or "uint16"
        self._number = struct.Struct(f">{_FORMATS[kind]}")
        self.size = self._number.size // 2  # in words
        self.end = self.start + self.size
        if self.end > _ADDRESSES:
            raise DataError(f"a {kind} at {self.start} would reach beyond the last register")
        is_swapped = (signal.byte_order or section.byte_order) == "little"
        self._words = struct.Struct(f"{'<' if is_swapped else '>'}{self.size}H")
        self._direction = -1 if (signal.word_order or section.word_order) == "little" else 1
        self._is_float = kind in _LARGEST
        # Of a register's bit: the register with just that bit set. 0: it has whole words.
        self.mask = 0 if self.bit is None else self._stored(1 << self.bit)[0]
        raw_range = (0, 1) if signal.is_bit else _raw_range(kind)
        low, high = sorted(self._offset + self._scale * raw for raw in raw_range)
        resolution = 0.0 if self._is_float else abs(self._scale)
        self.quantity = described(Quantity(name, "", low, high, resolution, self._offset), signal)
        # The raw values within the config's range, so that rounding never leaves it.
        low, high = self.quantity.low, self.quantity.high
        ends = (self.quantity.nearest(end, low, high) for end in (low, high))
        lowest, highest = sorted(map(self._raw, ends))
        self._lowest, self._highest = max(lowest, raw_range[0]), min(highest, raw_range[1])

    def __str__(self) -> str:
        bit = "" if self.bit is None else f"bit {self.bit} of "
        return f"{self.name} ({bit}{TABLES[self.table]} {self.start})"

    def decode(self, words: Sequence[int]) -> float:
        if self.table in BIT_TABLES:
            return float(words[0])
        (raw,) = self._number.unpack(self._words.pack(*words[:: self._direction]))
        return float(
            self._offset + self._scale * (raw if self.bit is None else raw >> self.bit & 1)
        )

    def encode(self, value: float) -> Sequence[int]:
        """Of a register's bit: the register with all other bits at 0."""
        raw = min(max(self._raw(value), self._lowest), self._highest)
        if self.table in BIT_TABLES:
            return [int(raw)]
        return self._stored(raw if self.bit is None else int(raw) << self.bit)

    def overlaps(self, other: "Point") -> bool:
        if (self.device_id, self.table) != (other.device_id, other.table):
            return False
        if self.bit is not None and other.bit is not None:
            return self.start == other.start and self.mask == other.mask
        return self.start < other.end and other.start < self.end

    def _stored(self, raw: float) -> Sequence[int]:
        return self._words.unpack(self._number.pack(raw))[:: self._direction]

    def _raw(self, value: float) -> float:
        raw = (value - self._offset) / self._scale
        return raw if self._is_float else round(raw)


def _raw_range(kind: str) -> tuple[float, float]:
    if kind in _LARGEST:
        return -_LARGEST[kind], _LARGEST[kind]
    return np.iinfo(kind).min, np.iinfo(kind).max

"""Where a signal lies in a Modbus device, and how its value is stored there."""

import struct
from collections.abc import Sequence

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
        self.name, self.table, self.start, self.bit = (
            name,
            signal.table,
            signal.register,
            signal.bit,
        )
        self.device_id = section.device_id if signal.device_id is None else signal.device_id
        self._is_bit, self._scale, self._offset = signal.is_bit, signal.scale, signal.offset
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
        raw_range: tuple[float, float] = (
            (0, 1) if signal.is_bit else _raw_range(kind, 16 * self.size)
        )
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
        data = self._number.pack(raw if self.bit is None else int(raw) << self.bit)
        return self._words.unpack(data)[:: self._direction]

    def overlaps(self, other: "Point") -> bool:
        if (self.device_id, self.table) != (other.device_id, other.table):
            return False
        if self.bit is not None and other.bit is not None:
            return self.start == other.start and self.encode(1) == other.encode(1)
        return self.start < other.end and other.start < self.end

    def _raw(self, value: float) -> float:
        raw = (value - self._offset) / self._scale
        return raw if self._is_float else round(raw)


def _raw_range(kind: str, bits: int) -> tuple[float, float]:
    if kind in _LARGEST:
        return -_LARGEST[kind], _LARGEST[kind]
    return (0, 2**bits - 1) if kind.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

"""The counter by which a plant's watchdog sees that lexci is alive."""

import math

from lexci.core.errors import DataError
from lexci.targets.signals.quantity import Quantity

_FLOAT_COUNT = 2**15  # whole numbers that any PLC's INT and any float hold exactly
_ROUNDING = 1e-6


class Heartbeat:
    """Counts from 0 to the top of its signal's range, and begins again. So a bit toggles."""

    def __init__(self, quantity: Quantity) -> None:
        self.key, self._step = quantity.key, quantity.resolution or 1.0
        low = max(quantity.low, 0.0)
        high = quantity.high
        if not quantity.resolution or math.isinf(high):
            high = min(high, low + self._step * (_FLOAT_COUNT - 1))
        if high - low < self._step * (1 - _ROUNDING):
            raise DataError(f"{quantity.name} must be able to count, at least from 0 to 1")
        self._first = quantity.nearest(low, low, high)
        self._count = math.floor((high - self._first) / self._step + _ROUNDING) + 1

    def value(self, beats: int) -> float:
        value = self._first + self._step * (beats % self._count)
        return int(value) if float(value).is_integer() else value

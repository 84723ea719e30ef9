"""One named signal of a plant, and the values that it can take."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lexci.config.signals import DescribedSignal, is_span
from lexci.config.yaml_reader import FALSE_WORDS, TRUE_WORDS
from lexci.core.errors import DataError
from lexci.core.text import suggestion

Values = dict[str, Any]  # by name
Settings = Mapping[Any, float]  # by `Quantity.key`
_ROUNDING = 1e-6  # of a signal's resolution
_FLOAT_ROUNDING = 2.0**-23  # of a value that the plant may hold in 32 bits


@dataclass(frozen=True)
class Quantity:
    """What a model or a database says about one signal."""

    name: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    resolution: float = 0.0  # it takes only the values offset + n * resolution; 0: any
    offset: float = 0.0
    choices: Mapping[str, float] = field(default_factory=dict)  # values that have names
    is_text: bool = False
    cycle: float = 0.0  # seconds from one value to the next, as the plant sends or expects them
    place: Hashable = None  # where a driver finds it, if not by its name; messages show its str

    @property
    def key(self) -> Any:
        """The same for all names of one signal."""
        return self.name if self.place is None else self.place

    def is_outside_range(self, value: float) -> bool:
        """Senders mark a failed sensor so. A stated range is often rounded, hence the slack."""
        below = self.resolution or _FLOAT_ROUNDING * abs(self.low)
        above = self.resolution or _FLOAT_ROUNDING * abs(self.high)
        return value < self.low - below or value > self.high + above

    def is_at(self, value: float, wanted: float) -> bool:
        """As closely as the plant can hold `wanted`."""
        return abs(value - wanted) <= (self.resolution / 2 or _FLOAT_ROUNDING * abs(wanted))

    def why_invalid(self, value: float) -> str:
        """Empty for a value that a working sensor can give."""
        if not math.isfinite(value):
            return f"{self.key} is {value}, which is no measurement"
        if self.is_outside_range(value):
            return f"{self.key} is {value:g}, outside its range, {self.low:g} to {self.high:g}"
        return ""

    def checked(self, value: Any) -> Any:
        """A value or a `[low, high]` as the user gave it, with a value's name made a number."""
        if self.is_text:
            if not isinstance(value, str):
                raise DataError(f"{self.name} takes text, not {value}")
            return value
        if isinstance(value, bool) and self.choices:
            value = self._meant_by(value)
        if isinstance(value, str):
            if value not in self.choices:
                advice = suggestion(value, self.choices) if self.choices else "give a number"
                raise DataError(f"{self.name} has no value called {value}; {advice}")
            return self.choices[value]
        if isinstance(value, list) and not is_span(value):
            raise DataError(f"{self.name} takes one value or [low, high], not {value}")
        slack = _ROUNDING * self.resolution
        for number in value if isinstance(value, list) else [value]:
            if not self.low - slack <= number <= self.high + slack:
                raise DataError(f"{self.name} takes {self.low:g} to {self.high:g}, not {number:g}")
        return value

    def _meant_by(self, flag: bool) -> bool | str:
        """YAML reads Off as false, but the value called Off need not be 0."""
        words = TRUE_WORDS if flag else FALSE_WORDS
        names = [name for name in self.choices if name.lower() in words]
        if len(names) == 1:
            return names[0]
        if (self.low, self.high) != (0, 1):
            advice = f"write one of {', '.join(self.choices)} in quotes, or a number"
            raise DataError(f"{self.name} is no flag; {advice}")
        return flag

    def nearest(self, value: float, low: float, high: float) -> float:
        """The closest value that the signal can take from `low` to `high`."""
        if not self.resolution:
            return value
        first = math.ceil((low - self.offset) / self.resolution - _ROUNDING)
        last = math.floor((high - self.offset) / self.resolution + _ROUNDING)
        if first > last:
            raise DataError(
                f"{self.name} goes in steps of {self.resolution:g}, "
                f"and none lies from {low:g} to {high:g}"
            )
        count = round((value - self.offset) / self.resolution)
        return self.offset + self.resolution * min(max(count, first), last)


def described(quantity: Quantity, signal: DescribedSignal) -> Quantity:
    """With the config's unit and names, and within the config's range."""
    low, high = signal.range
    low = quantity.low if low is None else max(low, quantity.low)
    high = quantity.high if high is None else min(high, quantity.high)
    if low > high:
        raise DataError(
            f"its range lies outside what it can hold, {quantity.low:g} to {quantity.high:g}"
        )
    quantity = replace(quantity, unit=signal.unit, low=low, high=high)
    return replace(quantity, choices={k: quantity.checked(v) for k, v in signal.values.items()})


# Gives the signal of a name, or raises a DataError that says why it cannot be used so.
Lookup = Callable[[str], Quantity]

"""From the raw number in an ECU's memory to a physical value, and back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Conversion:
    """Both functions give NaN where they have no value."""

    to_physical: Callable[[float], float]
    to_raw: Callable[[float], float] | None  # not rounded; None: there is no way back
    slope: float = 0.0  # if it is linear
    unit: str = ""
    choices: Mapping[str, float] = field(default_factory=dict)
    # Ranges of raw values that stand for a state, such as a broken sensor, and not for a value.
    statuses: tuple[tuple[float, float, str], ...] = ()


def linear(slope: float, offset: float) -> Conversion:
    def to_raw(value: float) -> float:
        return (value - offset) / slope

    return Conversion(lambda raw: slope * raw + offset, to_raw if slope else None, slope)


def quotient(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


IDENTITY = linear(1.0, 0.0)

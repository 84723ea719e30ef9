"""The single values of a spec's signals, as plots name them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lexci.core.joint import own_signals
from lexci.core.signals import Signal
from lexci.core.spec import ACTION_MASK, UNBOUNDED, Spec


class Value(NamedTuple):
    """One element of a signal."""

    place: int  # in the flat observation or action
    name: str
    unit: str
    low: float
    high: float
    whole: bool


def is_image(signal: Signal) -> bool:
    return len(signal.shape) in (2, 3) and (signal.dtype == "uint8" or signal.size > 64)


def values_of(signal: Signal, start: int = 0, only: Iterable[int] | None = None) -> list[Value]:
    low, high = (np.where(abs(b) < UNBOUNDED, b, np.nan).flat for b in (signal.low, signal.high))
    whole = np.dtype(signal.dtype).kind != "f"
    return [
        Value(
            start + i,
            signal.label(i) if signal.labels or signal.size > 1 else signal.name,
            signal.units[i] if signal.units else "",
            low[i],
            high[i],
            whole,
        )
        for i in (range(signal.size) if only is None else only)
    ]


def observed_values(spec: Spec) -> list[Value]:
    """All but the pixels. A mask may be long, so it comes last."""
    signals = [signal for signal in own_signals(spec) if not is_image(signal)]
    signals.sort(key=lambda signal: signal.name.partition("/")[0] == ACTION_MASK)
    return [value for s in signals for value in values_of(s, spec.places[s.name].start)]

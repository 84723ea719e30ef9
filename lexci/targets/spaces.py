"""From a spec back to what a Gymnasium environment shows of itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from lexci.core.signals import Signal
from lexci.core.spec import Spec


def spaces_of(spec: Spec) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """Those of the observation and of the action. A dict keeps the spec's order."""
    boxes = [(signal.name, _box(signal)) for signal in spec.observations]
    observations = spaces.Dict(boxes) if spec.keyed else boxes[0][1]
    if not spec.action_parts:
        return observations, _action_space(spec.action)
    low, high = (spec.for_target(side) for side in (spec.action.low, spec.action.high))
    return observations, _parts_space(low, high)


def names_of(signals: Sequence[Signal]) -> list[str] | None:
    """As `target.observation_names` would state them, if all have names."""
    if not all(signal.labels for signal in signals):
        return None
    return [
        f"{label} [{unit}]"
        for signal in signals
        for label, unit in zip(signal.labels, signal.units or [""] * signal.size, strict=True)
    ]


def _parts_space(low: Any, high: Any) -> spaces.Space[Any]:
    if isinstance(low, dict):
        return spaces.Dict([(key, _parts_space(low[key], high[key])) for key in low])
    return _action_space(Signal("", low.dtype.name, np.array(low, float), np.array(high, float)))


def _action_space(signal: Signal) -> spaces.Space[Any]:
    dtype: Any = np.dtype(signal.dtype)
    if dtype.kind == "f":
        return _box(signal)
    counts, first = (signal.high - signal.low + 1).astype(int), signal.low.astype(int)
    if signal.shape:
        return spaces.MultiDiscrete(counts, dtype, start=first)
    return spaces.Discrete(int(counts), start=int(first))


def _box(signal: Signal) -> spaces.Box:
    dtype: Any = np.dtype(signal.dtype)
    high = signal.high
    if dtype.kind in "iu":  # as a float, the largest int64 is rounded up and would wrap around
        high = np.minimum(high, np.nextafter(np.iinfo(dtype).max + 1.0, 0))
    return spaces.Box(signal.low.astype(dtype), high.astype(dtype), signal.shape, dtype)

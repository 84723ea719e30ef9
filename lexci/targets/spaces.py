"""From a spec back to what a Gymnasium environment shows of itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from lexci.core.spec import Signal, Spec


def spaces_of(spec: Spec) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """Those of the observation and of the action. A dict keeps the spec's order."""
    boxes = [(signal.name, _box(signal)) for signal in spec.observations]
    observations = spaces.Dict(boxes) if spec.keyed else boxes[0][1]
    if spec.choices:
        return observations, spaces.Discrete(spec.choices, start=spec.first_choice)
    return observations, _box(spec.action)


def names_of(signals: Sequence[Signal]) -> list[str] | None:
    """As `target.observation_names` would state them, if all have names."""
    if not all(signal.labels for signal in signals):
        return None
    return [
        f"{label} [{unit}]"
        for signal in signals
        for label, unit in zip(signal.labels, signal.units or [""] * signal.size, strict=True)
    ]


def _box(signal: Signal) -> spaces.Box:
    dtype: Any = np.dtype(signal.dtype)
    high = signal.high
    if dtype.kind in "iu":  # as a float, the largest int64 is rounded up and would wrap around
        high = np.minimum(high, np.nextafter(np.iinfo(dtype).max + 1.0, 0))
    return spaces.Box(signal.low.astype(dtype), high.astype(dtype), signal.shape, dtype)

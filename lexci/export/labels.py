"""Names for the values of a flat observation or action."""

from collections.abc import Iterable

from lexci.core.signals import Signal
from lexci.core.spec import Spec


def labels(signals: Iterable[Signal]) -> list[str]:
    """One for each value, with its unit if it has one: `oven [K]`."""
    return [
        signal.label(i) + (f" [{signal.units[i]}]" if signal.units and signal.units[i] else "")
        for signal in signals
        for i in range(signal.size)
    ]


def reference_labels(spec: Spec) -> list[str]:
    """Of the tracked signals whose reference is given at each step."""
    names = labels(spec.observations)
    return [names[track.signal] for track in spec.loop.tracks if track.reference is None]

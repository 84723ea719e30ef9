"""Between LExCI 2's units and physical ones. The bounds are always those of the spec.

Its observations run from -1 to 1 between the bounds. Its continuous actions are unbounded, and
their tanh runs from -1 to 1. Rows are flat.
"""

from dataclasses import replace

import numpy as np

from lexci.config.legacy import Legacy
from lexci.core.arrays import PLAIN, Array
from lexci.core.errors import UsageError
from lexci.core.signals import Signal
from lexci.core.spec import UNBOUNDED, Spec
from lexci.targets.matching import NORMALISED


def legacy_spec(legacy: Legacy) -> Spec:
    """Where the section has no bounds, they are -1 and 1."""
    assert legacy.observation_size is not None and legacy.action_size is not None
    observation = _signal(
        PLAIN, legacy.observation_size, legacy.observation_low, legacy.observation_high
    )
    if legacy.discrete:
        action = Signal("action", "int64", np.array(0.0), np.array(legacy.action_size - 1.0))
    else:
        action = _signal("action", legacy.action_size, legacy.action_low, legacy.action_high)
    return Spec((observation,), action)


def _signal(name: str, size: int, low: list[float] | None, high: list[float] | None) -> Signal:
    """Bounds are rounded as a Gymnasium Box rounds them, so that the two specs are equal."""
    lower, upper = (np.full(size, b, np.float32).astype(float) for b in (low or -1, high or 1))
    return Signal(name, "float32", lower, upper)


def marked(spec: Spec, legacy: Legacy) -> Spec:
    """Signals without stated bounds say so, lest they be taken for physical values later."""

    def mark(signal: Signal, is_physical: object) -> Signal:
        return signal if is_physical else replace(signal, units=(NORMALISED,) * signal.size)

    return replace(
        spec,
        observations=(mark(spec.observations[0], legacy.observation_low),),
        action=mark(spec.action, legacy.action_low or legacy.discrete),
    )


def observation_range(spec: Spec) -> tuple[Array, Array]:
    """Centre and half-width of each value of an observation."""
    for signal in spec.observations:
        bounded = (np.abs([signal.low, signal.high]) < UNBOUNDED).all(0) & (
            signal.low < signal.high
        )
        if not bounded.all():
            label = signal.label(int(bounded.argmin()))
            raise UsageError(f"LExCI 2 normalises by an observation's bounds, and {label} has none")
    low = np.concatenate([signal.low.ravel() for signal in spec.observations])
    high = np.concatenate([signal.high.ravel() for signal in spec.observations])
    return (high + low) / 2, (high - low) / 2


def normalised_observations(spec: Spec, physical: Array) -> Array:
    centre, half_range = observation_range(spec)
    normalised: Array = (physical - centre) / half_range
    return normalised


def physical_observations(spec: Spec, normalised: Array) -> Array:
    centre, half_range = observation_range(spec)
    physical: Array = centre + half_range * normalised
    return physical


def physical_actions(spec: Spec, draws: Array) -> Array:
    """Of continuous actions."""
    centre, half_range = spec.policy_range
    physical: Array = centre + half_range * np.tanh(draws)
    return physical

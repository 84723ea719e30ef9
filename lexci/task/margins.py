"""Whether a loop still works on a changed plant, and how far the plant can change."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.task.metrics import Metrics

_WORSE_ERROR, _WORSE_MOVES = 2.0, 3.0  # times those on the unchanged plant
_SMALL_MOVE = 0.01  # of an action's range, in a step
_DYING_OUT = 0.75  # of the size in the third before
_FAR = 3.0  # tolerances
_BISECTIONS = 4


class Margin(NamedTuple):
    holds: float  # the farthest value up to which the loop works
    fails: float | None  # the nearest at which it does not; None if it works at all that were tried


def holds(changed: Metrics, nominal: Metrics) -> bool:
    """No episode fails, and the errors and the actuators' moves end small or are dying out.

    A slow plant can hide a fast oscillation, which then shows in the actuator alone.
    """
    if changed.failures or not (works(nominal) or works(changed)):
        return False
    spec = changed.spec
    ranges = (spec.action.high - spec.action.low).ravel().tolist()
    for number, track in enumerate(spec.loop.tracks):
        tests = [(partial(_errors, track=number), track.tolerance, _WORSE_ERROR)]
        tests += [
            (partial(_moves, action=action), _SMALL_MOVE * ranges[action], _WORSE_MOVES)
            for action in spec.continuous.tolist()
        ]
        for series, small, worse in tests:
            _, middle, late = map(_rms, _thirds(changed, number, series(changed)))
            usual = _rms(_thirds(nominal, number, series(nominal))[2])
            is_dying_out = _has_holds(changed, number) and late < _DYING_OUT * middle
            if late > max(small, worse * usual) and not is_dying_out:
                return False
    return True


def works(nominal: Metrics) -> bool:
    """On the unchanged plant: no episode fails, and no signal stays or swings far out of band."""
    for number, track in enumerate(nominal.spec.loop.tracks):
        thirds = _thirds(nominal, number, _errors(nominal, number))
        first, _, late = map(_rms, thirds)
        _, swing, late_swing = (_rms([part - part.mean() for part in parts]) for parts in thirds)
        far = _FAR * track.tolerance
        is_lost = late > max(far, _DYING_OUT * first) or late_swing > max(far, _DYING_OUT * swing)
        if is_lost and _has_holds(nominal, number):
            return False
    return not nominal.failures


def margin_among(start: float, tried: Iterable[tuple[float, bool]]) -> Margin:
    """`tried` has values on one side of `start`, each with whether the loop holds there."""
    last = start
    for value, is_held in sorted(tried, key=lambda each: abs(each[0] - start)):
        if not is_held:
            return Margin(last, value)
        last = value
    return Margin(last, None)


def search_margin(
    start: float, ladder: Iterable[float], holds_at: Callable[[float], bool], unit: float = 0
) -> Margin:
    """Climb until the loop fails, and then narrow that down. A `unit` cannot be divided."""
    good = start
    for bad in ladder:
        if not holds_at(bad):
            break
        good = bad
    else:
        return Margin(good, None)
    for _ in range(_BISECTIONS):
        middle = (good + bad) / 2
        middle = float(f"{round(middle / unit) * unit:.9g}" if unit else f"{middle:.3g}")
        if middle not in (good, bad):
            good, bad = (middle, bad) if holds_at(middle) else (good, middle)
    return Margin(good, bad)


def _has_holds(metrics: Metrics, track: int) -> bool:
    return any(courses[track].holds for courses in metrics.courses)


def _errors(metrics: Metrics, track: int) -> list[Array]:
    return [courses[track].errors for courses in metrics.courses]


def _moves(metrics: Metrics, action: int) -> list[Array]:
    """As long as the errors, also where an episode has ended early."""
    return [
        np.pad(np.diff(trace.actions[:, action]), (1, len(courses[0].errors) - len(trace)))
        for trace, courses in zip(metrics.traces, metrics.courses, strict=True)
    ]


def _thirds(metrics: Metrics, track: int, series: list[Array]) -> list[list[Array]]:
    """Of the episodes' series, the first, middle and last third of each hold, or else all."""
    parts = [
        np.array_split(values[hold.start : hold.stop], 3)
        for values, courses in zip(series, metrics.courses, strict=True)
        for hold in courses[track].holds
    ]
    return [[part[third] for part in parts] or series for third in range(3)]


def _rms(parts: list[Array]) -> float:
    return float(np.sqrt(np.mean(np.concatenate(parts) ** 2)))

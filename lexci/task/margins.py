"""Whether a loop still works on a changed plant, and how far the plant can change."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.task.metrics import Metrics

_WORSE = 2.0  # times the error on the unchanged plant
_DYING_OUT = 0.75  # of the error in the third before
_SWING = 3.0  # tolerances
_BISECTIONS = 4


class Margin(NamedTuple):
    holds: float  # the farthest value up to which the loop works
    fails: float | None  # the nearest at which it does not; None if it works at all that were tried


def holds(changed: Metrics, nominal: Metrics) -> bool:
    """No episode fails, and each error ends small or is still dying out."""
    if changed.failures or not (works(nominal) or works(changed)):
        return False
    for number, track in enumerate(changed.spec.loop.tracks):
        middle, late = map(_rms, _thirds(changed, number))
        allowed = max(track.tolerance, _WORSE * _rms(_thirds(nominal, number)[1]))
        if late > allowed and not (_has_holds(changed, number) and late < _DYING_OUT * middle):
            return False
    return True


def works(nominal: Metrics) -> bool:
    """On the unchanged plant: no episode fails, and no signal keeps swinging far out of band."""
    for number, track in enumerate(nominal.spec.loop.tracks):
        parts = ([part - part.mean() for part in third] for third in _thirds(nominal, number))
        middle, late = map(_rms, parts)
        if _has_holds(nominal, number) and late > max(
            _SWING * track.tolerance, _DYING_OUT * middle
        ):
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


def _thirds(metrics: Metrics, track: int) -> tuple[list[Array], list[Array]]:
    """The errors in the middle and in the last third of each hold; without any, all errors."""
    courses = [each[track] for each in metrics.courses]
    parts = [np.array_split(c.errors[h.start : h.stop], 3) for c in courses for h in c.holds]
    whole = [course.errors for course in courses]
    return [part[1] for part in parts] or whole, [part[2] for part in parts] or whole


def _rms(parts: list[Array]) -> float:
    return float(np.sqrt(np.mean(np.concatenate(parts) ** 2)))

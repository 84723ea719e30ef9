"""Finds the holds and the steps of a reference, and measures a signal's response to each.

Which of them count depends on the reference and the first observation alone, so that two
controllers are judged on the same ones. Times are in steps.
"""

import math
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array

_STILL = 0.1  # tolerances by which a reference may wander and still hold
_SHORTEST_HOLD = 5
_SMALLEST_STEP = 2.0  # tolerances; the response to less drowns in the noise
_LONG_ENOUGH = 0.75  # of the shortest other hold, for the one that the episode's end cuts off
_RISE = (0.1, 0.9)
_STAYS = 0.1  # the share of its hold for which a signal must stay in the band to have settled


class Hold(NamedTuple):
    start: int  # the first step with this reference
    stop: int
    level: float
    jump: float  # from the level before; 0 unless that is a step to measure

    @property
    def steps(self) -> int:
        return self.stop - self.start

    def last(self, share: float) -> slice:
        """That much of its end."""
        return slice(self.stop - math.ceil(share * self.steps), self.stop)


class Response(NamedTuple):
    """Of a step. A time is None where the signal has not got that far."""

    overshoot: float  # in the signal's unit
    rise: int | None
    settling: int | None
    was_there: bool  # the signal had already passed 90%, so there is no rise to measure


def holds_of(references: Array, first: float, tolerance: float) -> list[Hold]:
    """`first` is the signal as the episode begins, from where the first reference is a step."""
    holds, values = [], references.tolist()
    start = 0
    before: float | None = first  # None after a ramp, whose end is no step
    for stop in range(1, len(values) + 1):
        if stop < len(values) and abs(values[stop] - values[start]) <= _STILL * tolerance:
            continue
        if stop - start >= _SHORTEST_HOLD:
            level = float(np.median(references[start:stop]))
            jump = 0.0 if before is None else level - before
            holds.append(Hold(start, stop, level, jump * (abs(jump) > _SMALLEST_STEP * tolerance)))
        is_moving = start and stop - start < 2
        start, before = stop, None if is_moving else values[stop - 1]
    return holds


def without_cut_off(holds: list[Hold], steps: int) -> list[Hold]:
    """Less the last, if the episode's end has left it too little time and others stand for it."""
    if len(holds) < 2 or (last := holds[-1]).stop < steps:
        return holds
    others = holds[:-1]
    is_short = last.steps < _LONG_ENOUGH * min(hold.steps for hold in others)
    return others if is_short and (not last.jump or any(hold.jump for hold in others)) else holds


def response_to(hold: Hold, signal: Array, tolerance: float) -> Response:
    """`signal` has a value before each step and after the last. A trip may have ended it early."""
    values = signal[hold.start : hold.stop + 1]
    progress = 1 + (values - hold.level) / hold.jump
    begun, risen = (np.flatnonzero(progress >= share) for share in _RISE)
    outside = np.flatnonzero(np.abs(values - hold.level) > tolerance)
    settling = int(outside[-1]) + 1 if len(outside) else 0
    has_settled = len(values) > hold.steps and settling <= hold.last(_STAYS).start - hold.start
    return Response(
        overshoot=max(float(progress.max()) - 1, 0.0) * abs(hold.jump),
        rise=int(risen[0] - begun[0]) if len(risen) else None,
        settling=settling if has_settled else None,
        was_there=bool(progress[0] >= _RISE[1]),
    )

"""The control metrics of a round of episodes, as docs/evidence.md defines them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.loop_state import SATURATED
from lexci.core.spec import Spec
from lexci.task.naming import name_at
from lexci.task.responses import Hold, holds_of, response_to, without_cut_off
from lexci.task.traces import OUTSIDE_DATA, Trace

Key = tuple[str, ...]  # a metric's place in the scores, such as ("tracking", "flow", "offset")
Tally = tuple[float, float]  # an episode's sum, and the weight that it is divided by

_STEADY = 0.2  # the share of a hold, at its end, that gives the offset
_COUNTS = ("reference_steps", "unsettled", "unrisen")  # these are added up, and not averaged


@dataclass(frozen=True, eq=False)
class Course:
    """Of one tracked signal in one episode, over the length that the episode should have had."""

    errors: Array
    holds: list[Hold]


@dataclass(frozen=True, eq=False)
class Metrics:
    """Of one controller. Each metric is a ratio of two sums over the episodes."""

    traces: Sequence[Trace]
    spec: Spec
    limit: int | None = None  # the steps after which the episodes were to end
    longest: int = 0  # of any other controller's episodes on the same plant

    @property
    def trips(self) -> int:
        return sum(trace.tripped for trace in self.traces)

    @property
    def failures(self) -> int:
        """Episodes that tripped, or that the plant ended before a tracking task was over."""
        tracks = bool(self.spec.loop.tracks)
        return sum(t.tripped or (tracks and self._planned(t) > len(t)) for t in self.traces)

    @cached_property
    def tallies(self) -> dict[Key, Array]:
        """For each metric, a row of `Tally` for each episode."""
        rows = [dict(self._tallies(number)) for number in range(len(self.traces))]
        keys = dict.fromkeys(key for row in rows for key in row)
        return {key: np.array([row.get(key, (0, 0)) for row in rows], float) for key in keys}

    @cached_property
    def values(self) -> dict[Key, float | None]:
        """None where there was nothing to measure, or the signal never got that far."""
        totals = {key: rows.sum(axis=0).tolist() for key, rows in self.tallies.items()}
        values = {
            key: round(total) if key[-1] in _COUNTS else total / weight if weight else None
            for key, (total, weight) in totals.items()
        }
        for *signal, metric in list(values):
            for count, time in (("unsettled", "settling"), ("unrisen", "rise")):
                if metric == count and len(set(totals[*signal, count])) == 1:
                    values[*signal, f"{time}_steps"] = values[*signal, f"{time}_seconds"] = None
        return values

    @cached_property
    def courses(self) -> list[list[Course]]:
        """By episode and track."""
        tracks = range(len(self.spec.loop.tracks))
        return [[self._course(trace, track) for track in tracks] for trace in self.traces]

    def scores(self) -> dict[str, Any]:
        returns = [trace.total_reward for trace in self.traces]
        successes = [trace.success for trace in self.traces]
        is_judged = any(success is not None for success in successes)
        return {
            "episodes": len(returns),
            "return_mean": fmean(returns),
            "return_std": pstdev(returns),
            "success_rate": fmean(map(bool, successes)) if is_judged else None,
            "trips": self.trips,
            "returns": returns,
            "ended_early": self.failures - self.trips,
            **{group: {} for group in ("tracking", "travel", "at_bounds", "outside_keep")},
            **nested(self.values),
        }

    @cached_property
    def _longest(self) -> int:
        return max(self.longest, *map(len, self.traces))

    def _planned(self, trace: Trace) -> int:
        """Some plants report their own time limit as a termination, so that is not held to ours."""
        if trace.tripped:
            return max(self.limit or self._longest, len(trace))
        return self._longest if trace.terminated else len(trace)

    def _course(self, trace: Trace, track: int) -> Course:
        """Lost steps count with the episode's largest error, so that an early end never pays."""
        errors, lost = trace.errors[:, track], self._planned(trace) - len(trace)
        references = np.pad(trace.references[:, track], (0, lost), "edge")
        holds = holds_of(
            references, trace.signals[0, track], self.spec.loop.tracks[track].tolerance
        )
        return Course(
            np.pad(errors, (0, lost), constant_values=errors[np.abs(errors).argmax()]),
            holds if lost or trace.tripped else without_cut_off(holds, len(trace)),
        )

    def _tallies(self, number: int) -> Iterator[tuple[Key, Tally]]:
        trace, spec, period = self.traces[number], self.spec, self.spec.period
        yield ("return_mean",), (trace.total_reward, 1)
        for track, course in enumerate(self.courses[number]):
            name = name_at(spec, spec.loop.tracks[track].signal)
            tolerance = spec.loop.tracks[track].tolerance
            for metric, tally in _tracking(course, trace.signals[:, track], tolerance, period):
                yield ("tracking", name, metric), tally
        low, high = spec.action.low.ravel(), spec.action.high.ravel()
        at_bounds = np.abs(2 * trace.actions - low - high) >= SATURATED * (high - low)
        moves = np.abs(np.diff([*filter(None, [spec.loop.rest_action]), *trace.actions], axis=0))
        for element, name in enumerate(action_names(spec)):
            is_continuous = element in spec.continuous
            travel = moves[:, element] if is_continuous else moves[:, element] > 0
            yield ("travel", name), (travel.sum(), len(moves))
            if is_continuous:
                yield from _time(("at_bounds", name), at_bounds[:, element], period)
        for bound, values in zip(spec.loop.keep, trace.kept[1:].T, strict=True):
            outside = (values < bound.low) | (values > bound.high)
            # A signal that was outside when its episode broke off has not come back.
            outside = np.pad(outside, (0, self._planned(trace) - len(trace)), "edge")
            yield from _time(("outside_keep", name_at(spec, bound.signal)), outside, period)
        if trace.outside_data is not None:
            yield (OUTSIDE_DATA,), (trace.outside_data.sum(), len(trace))


def action_names(spec: Spec) -> list[str]:
    action = spec.action
    if action.size == 1 and not action.labels:
        return [action.name]
    return [action.label(element) for element in range(action.size)]


def nested(values: dict[Key, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (*path, last), value in values.items():
        branch = tree
        for name in path:
            branch = branch.setdefault(name, {})
        branch[last] = value
    return tree


def _time(key: Key, flags: Array, period: float | None) -> Iterator[tuple[Key, Tally]]:
    yield (*key, "share"), (flags.sum(), len(flags))
    yield (*key, "seconds"), _in_seconds((flags.sum(), 1), period)


def _in_seconds(steps: Tally, period: float | None) -> Tally:
    return (steps[0] * period, steps[1]) if period else (0, 0)


def _tracking(
    course: Course, signal: Array, tolerance: float, period: float | None
) -> Iterator[tuple[str, Tally]]:
    errors, holds = course.errors, course.holds
    yield "mean_error", (np.abs(errors).sum(), len(errors))
    yield "iae", (np.abs(errors).sum() * (period or 1), 1)
    yield "offset", (sum(abs(errors[hold.last(_STEADY)].mean()) for hold in holds), len(holds))
    steps = [hold for hold in holds if hold.jump]
    responses = [response_to(hold, signal, tolerance) for hold in steps]
    sizes = sum(abs(hold.jump) for hold in steps)
    yield "overshoot", (100 * sum(each.overshoot for each in responses), sizes)
    yield "reference_steps", (len(steps), 1)
    # No response that does get there can have taken longer.
    longest = max((hold.steps for hold in holds), default=0)
    for time, count, found in (
        ("rise", "unrisen", [each.rise for each in responses if not each.was_there]),
        ("settling", "unsettled", [each.settling for each in responses]),
    ):
        tally = sum(longest if each is None else each for each in found), len(found)
        yield f"{time}_seconds", _in_seconds(tally, period)
        yield f"{time}_steps", tally
        yield count, (found.count(None), len(found))

"""Scores runs by their validation curves, ranks points, and says which ones to give up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

_FEWEST_TO_COMPARE = 3


@dataclass(frozen=True)
class Criterion:
    """Under the offline schedule, all steps here are updates."""

    score: str
    axis: str  # the column of validation.csv that holds the steps
    budget: int  # of one run
    seeds: tuple[int, ...]
    checks: tuple[int, ...] = ()  # of early stopping, in steps over a point's seeds in turn
    keep: float = 1.0

    @property
    def whole(self) -> int:
        return self.budget * len(self.seeds)


@dataclass(frozen=True)
class Curve:
    """One run."""

    steps: tuple[int, ...] = ()  # of each validation round
    returns: tuple[float, ...] = ()
    trips: tuple[int, ...] = ()
    finished: bool = False
    reached_goal: bool = False  # in its last round


@dataclass(frozen=True)
class Record:
    """One point."""

    curves: tuple[Curve, ...]  # by seed
    stopped_at: int | None = None
    failure: str = ""

    def progress(self, budget: int) -> int:
        """Steps that have been scored, over its seeds in turn. A finished run has had them all."""
        for done, curve in enumerate(self.curves):
            if not curve.finished:
                return done * budget + min(max(curve.steps, default=0), budget - 1)
        return len(self.curves) * budget


Status = Literal["finished", "stopped early", "unfinished", "failed"]  # in the order of rank


@dataclass(frozen=True)
class Standing:
    number: int
    status: Status
    score: float | None
    standard_error: float | None  # of the score, over the seeds
    runs: float  # that the score rests on
    goals: int  # runs that reached the goal
    trips: int
    failure: str


def standings(records: Mapping[int, Record], criterion: Criterion) -> list[Standing]:
    """The best first. A point that has gone further ranks higher, since scores rise with steps."""
    worst, ranked = _worst_return(records), []
    for number, record in records.items():
        status, steps = _status(record, criterion)
        scores, weights = _scores(record, steps, criterion, worst)
        whole = scores[weights == 1, 0]
        standing = Standing(
            number,
            status,
            score=float(np.average(scores[:, 0], weights=weights)) if steps else None,
            standard_error=float(whole.std(ddof=1) / len(whole) ** 0.5) if len(whole) > 1 else None,
            runs=steps / criterion.budget,
            goals=sum(curve.reached_goal for curve in record.curves),
            trips=sum(sum(curve.trips) for curve in record.curves),
            failure=record.failure,
        )
        lag = _lag(record, steps, criterion, worst) if steps else ()
        ranked.append(((get_args(Status).index(status), -steps, lag, number), standing))
    return [standing for _, standing in sorted(ranked, key=lambda pair: pair[0])]


def falls_behind(number: int, check: int, records: Mapping[int, Record], by: Criterion) -> bool:
    """Asynchronous successive halving (Li et al., 2020), with seeds as a part of the budget.

    Tune's own scheduler would keep what it has seen in a pickle; this needs only the curves.
    """
    worst = _worst_return(records)
    lags = {
        other: _lag(record, check, by, worst)
        for other, record in records.items()
        if record.progress(by.budget) >= check
    }
    if len(lags) < _FEWEST_TO_COMPARE or number not in lags:
        return False
    return sum(lag < lags[number] for lag in lags.values()) >= math.ceil(by.keep * len(lags) - 1e-9)


def _status(record: Record, criterion: Criterion) -> tuple[Status, int]:
    """With the steps to score it on."""
    progress = record.progress(criterion.budget)
    if progress == criterion.whole:
        return "finished", progress
    if record.failure:
        return "failed", 0
    if record.stopped_at is not None:
        return "stopped early", min(record.stopped_at, progress)
    return "unfinished", progress


def _worst_return(records: Mapping[int, Record]) -> float:
    curves = (curve for record in records.values() for curve in record.curves)
    return min((value for curve in curves for value in curve.returns), default=0.0)


def _lag(record: Record, steps: int, criterion: Criterion, worst: float) -> tuple[float, float]:
    """The lowest is the best. The mean return breaks a tie."""
    scores, weights = _scores(record, steps, criterion, worst)
    score, mean = np.average(scores, axis=0, weights=weights)
    return score if criterion.score == "steps_to_goal" else -score, -mean


def _scores(
    record: Record, steps: int, criterion: Criterion, worst: float
) -> tuple[np.ndarray, np.ndarray]:
    """The score and the mean return of each run within those steps, and the share that is."""
    budget = criterion.budget
    spans = [min(budget, steps - start) for start in range(0, steps, budget)]
    each = [
        _measures(curve, span, worst) for curve, span in zip(record.curves, spans, strict=False)
    ]
    pairs = [(measures[criterion.score], measures["mean_return"]) for measures in each]
    return np.array(pairs).reshape(-1, 2), np.array(spans) / budget


def _measures(curve: Curve, span: int, worst: float) -> dict[str, float]:
    """Over a run's first steps. A round stands for those since the one before it."""
    # A trip cuts an episode short, which raises its return wherever rewards are negative.
    returns = [worst if n else value for value, n in zip(curve.returns, curve.trips, strict=True)]
    before = [steps for steps in curve.steps if steps < span]
    returns = returns[: len(before) + 1] or [worst]
    # The last round of a run that has ended sooner stands for the rest too.
    ends = [*before[: len(returns) - 1], span]
    return {
        "mean_return": float(np.diff(ends, prepend=0) @ returns) / span,
        "final_return": returns[-1],
        "best_return": max(returns),
        "steps_to_goal": min(span, curve.steps[-1]) if curve.reached_goal and curve.steps else span,
    }

"""Whole training runs for the benchmarks that count steps and not seconds."""

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any, TypeVar

from benchmarks.harness.lab import ROOT, Lab, Master

LONGEST_RUN_SECONDS = 7200
_AT_A_TIME = 2

Curve = list[tuple[int, float]]  # training steps and a score, for each validation round
_Case = TypeVar("_Case")
_Found = TypeVar("_Found")


def side_by_side(run: Callable[[_Case], _Found], cases: Iterable[_Case]) -> list[_Found]:
    pool = ThreadPoolExecutor(_AT_A_TIME)
    try:
        return list(pool.map(run, cases))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def train(
    lab: Lab, config: str, variants: Iterable[Mapping[str, Any]], may_diverge: bool = False
) -> list[Master]:
    """One finished run of a shipped config for each set of overrides."""

    def run(settings: Mapping[str, Any]) -> Master:
        master = Master(lab, ROOT / "configs" / f"{config}.yaml", settings)
        try:
            master.process.finish(LONGEST_RUN_SECONDS)
        except RuntimeError:
            if not (may_diverge and "error: the learner diverged" in master.process.output):
                raise
        return master

    return side_by_side(run, variants)


def curve(run: Master, score: str) -> Curve:
    """`score` is a column of validation.csv."""
    steps = map(int, run.column("validation.csv", "steps"))
    return list(zip(steps, run.column("validation.csv", score), strict=True))


def first_at(points: Curve, goal: float) -> int | None:
    return next((steps for steps, value in points if value >= goal), None)


def steps_to(run: Master, score: str, goal: float) -> int | None:
    return first_at(curve(run, score), goal)


def median_steps(steps: Iterable[int | None]) -> float | None:
    """A run that never got there counts as infinitely slow."""
    middle = median(math.inf if count is None else count for count in steps)
    return None if middle == math.inf else middle

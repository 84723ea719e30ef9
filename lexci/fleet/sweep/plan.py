"""Turns a config with a `sweep` section into a config for each point."""

import json
from dataclasses import dataclass
from typing import Any

from lexci.config.compatibility import IN_A_SWEEP
from lexci.config.fleet import Sweep
from lexci.config.loader import Draft, Override
from lexci.config.schema import Config
from lexci.core import limits
from lexci.core.errors import UsageError
from lexci.core.text import as_text, printable
from lexci.fleet.space import grid_size, point
from lexci.fleet.sweep.scores import Criterion

_SAMPLES = 10


@dataclass(frozen=True)
class Point:
    number: int  # from 1
    values: dict[str, Any]  # by dotted key
    config: Config


@dataclass(frozen=True)
class Plan:
    draft: Draft
    config: Config  # without any point's values
    settings: Sweep
    points: list[Point]
    criterion: Criterion


def make_plan(draft: Draft) -> Plan:
    """Raises for the first point that is no valid config, so that none fails hours later."""
    config = draft.load()
    if (settings := config.sweep) is None:
        example = "sweep: {space: {algorithm.gamma: {grid: [0.95, 0.98]}}}"
        raise config.error("sweep", f"is missing; add it, such as {example}")
    count = grid_size(settings.space) * (
        (settings.samples or _SAMPLES) if settings.is_random else 1
    )
    if count > limits.SWEEP_POINTS:
        problem = f"has {count:,} points, and the most is {limits.SWEEP_POINTS:,}"
        raise config.error("sweep.space", f"{problem}; draw with choice in place of grid")
    drawn = (point(settings.space, config.seed, number) for number in range(count))
    distinct = {json.dumps(values): values for values in drawn}.values()
    points = [_point(draft, number, values) for number, values in enumerate(distinct, start=1)]
    for each in points:
        IN_A_SWEEP.check(each.config)
        for key, value in each.config.stop:
            if value != getattr(points[0].config.stop, key):
                problem = "has another default at some points; state it"
                raise each.config.error(f"stop.{key}", problem)
    return Plan(draft, config, settings, points, _criterion(config, settings, points[0].config))


def describe_values(values: dict[str, Any]) -> str:
    return printable(", ".join(f"{key} = {as_text(value)}" for key, value in values.items()))


def _point(draft: Draft, number: int, values: dict[str, Any]) -> Point:
    place = draft.source.locate
    keys = sorted(values, key=lambda key: key.count("."))  # a section, and then the keys in it
    changes = [Override(key, values[key], place(["sweep", "space", key])) for key in keys]
    try:
        config = draft.changed([*changes, Override("sweep", None, place(["sweep"]))]).load()
    except UsageError as error:
        raise UsageError(f"{error} (at the point {describe_values(values)})") from None
    return Point(number, values, config)


def _criterion(config: Config, settings: Sweep, first: Config) -> Criterion:
    axis, stop = "updates" if first.offline else "steps", first.stop
    if (budget := getattr(stop, axis)) is None:
        raise config.error(f"stop.{axis}", "is null, and each run of a sweep needs that budget")
    has_goal = stop.validation_return is not None or stop.validation_success_rate is not None
    if settings.score == "steps_to_goal" and not has_goal:
        raise config.error("sweep.score", "needs a goal, such as stop.validation_return")
    checks: list[int] = []
    if (early := settings.early_stopping) is not None:
        at, whole = early.after_steps or (budget + 1) // 2, settings.seeds * budget
        if at >= whole:
            problem = f"must be below the {whole:,} {axis} that a point has in all"
            raise config.error("sweep.early_stopping.after_steps", problem)
        checks = [at * 2**n for n in range(whole.bit_length()) if at * 2**n < whole]
    seeds = tuple(range(config.seed, config.seed + settings.seeds))
    return Criterion(
        settings.score, axis, budget, seeds, tuple(checks), early.keep_share if early else 1
    )

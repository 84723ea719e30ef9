"""Turns a config with a `sweep` section into a config for each point."""

import json
from dataclasses import dataclass
from typing import Any

from lexci.config.fleet import Sweep
from lexci.config.loader import Draft, Override
from lexci.config.schema import Config
from lexci.core import limits
from lexci.core.errors import UsageError
from lexci.core.text import printable
from lexci.fleet.space import as_text, grid_size, point
from lexci.fleet.sweep.scores import Yardstick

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
    yardstick: Yardstick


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
        _check(each.config, points[0].config)
    return Plan(draft, config, settings, points, _yardstick(config, settings, points[0].config))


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


def _check(config: Config, first: Config) -> None:
    if config.validation is None:
        raise config.error("validation", "is null, and a sweep ranks by it")
    if config.fleet.backend != "local":
        raise config.error("fleet.backend", "must be local in a sweep; sweep.address has a cluster")
    if config.legacy.listen is not None:
        raise config.error("legacy.listen", "must be null: each run of a sweep has its own minions")
    if not config.fleet.minions:
        raise config.error("fleet.minions", "is 0, and each run of a sweep needs its own")
    if config.validation.sources and "local" not in config.validation.sources:
        raise config.error("validation.sources", "must be null: a sweep's own minions validate")
    for key, value in config.stop:
        if value != getattr(first.stop, key):
            raise config.error(f"stop.{key}", "has another default at some points; state it")


def _yardstick(config: Config, settings: Sweep, first: Config) -> Yardstick:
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
    return Yardstick(
        settings.score, axis, budget, seeds, tuple(checks), early.keep_share if early else 1
    )

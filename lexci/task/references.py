"""The references that lexci makes: constants, steps, ramps and drive cycles."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lexci.config.schema import Config
from lexci.config.task import Profile
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.spec import Spec
from lexci.task.naming import name_at, observation_limits, unit_at

# A plant draws from the job's seed too, and its loads must not follow the reference.
_OWN_STREAM = 0x524546

# Gives a file's value for each step, from its section, the period and the signal's unit.
CycleReader = Callable[[Profile, float | None, str], Array]


class Shape(Protocol):
    @property
    def span(self) -> tuple[float, float]:
        """It never leaves this range."""

    def values(self, rng: np.random.Generator) -> Iterator[float]:
        """One for each step, without end."""


@dataclass(frozen=True)
class Levels:
    span: tuple[float, float]
    hold: tuple[int, int]  # the fewest and the most steps of a level, and of a ramp
    ramps: bool = False

    def values(self, rng: np.random.Generator) -> Iterator[float]:
        level = rng.uniform(*self.span)
        while True:
            held, moving = rng.integers(*self.hold, size=2, endpoint=True).tolist()
            yield from itertools.repeat(level, held)
            start, level = level, rng.uniform(*self.span)
            if self.ramps:
                yield from (start + (level - start) * step / moving for step in range(1, moving))


@dataclass(frozen=True, eq=False)
class Cycle:
    """A constant is a cycle of one step."""

    steps: Array
    random_start: bool = False

    @property
    def span(self) -> tuple[float, float]:
        return float(self.steps.min()), float(self.steps.max())

    def values(self, rng: np.random.Generator) -> Iterator[float]:
        start = int(rng.integers(len(self.steps))) if self.random_start else 0
        return (self.steps[step % len(self.steps)] for step in itertools.count(start))


class References:
    """Those of a config that the plant does not show. Making it checks them against the limits."""

    def __init__(self, config: Config, spec: Spec, read_cycle: CycleReader) -> None:
        self._dtype = spec.input_dtype
        self._shapes: list[Shape] = []
        for (name, tracked), track in zip(config.task.track.items(), spec.loop.tracks, strict=True):
            if isinstance(stated := tracked.reference, str):
                continue
            key = f"task.track.{name}.reference"
            with config.blaming(key):
                shape = _shape(stated, spec.period, unit_at(spec, track.signal), read_cycle)
            _check_span(config, key, shape.span, track.signal, spec)
            self._shapes.append(shape)

    def of_episode(self, seed: int) -> Iterator[Array | None]:
        """Their values at each observation, from the reset on; None if lexci makes none."""
        if not self._shapes:
            return itertools.repeat(None)
        streams = [
            shape.values(np.random.default_rng([seed, _OWN_STREAM, number]))
            for number, shape in enumerate(self._shapes)
        ]
        # Rounded as they are recorded, so that a recording gives the same rewards again.
        return (np.array(values, self._dtype) for values in zip(*streams, strict=True))


def constant_references(config: Config) -> dict[int, float]:
    """By the number of their track."""
    stated = (tracked.reference for tracked in config.task.track.values())
    return {number: each for number, each in enumerate(stated) if isinstance(each, float)}


def _shape(
    stated: float | Profile, period: float | None, unit: str, read_cycle: CycleReader
) -> Shape:
    if not isinstance(stated, Profile):
        return Cycle(np.array([stated]))
    if period is None and (stated.hold_seconds or stated.time):
        other = "remove time" if stated.time else "give hold_steps"
        raise DataError(f"without a dt, seconds mean nothing; set realtime.period, or {other}")
    if (span := stated.steps or stated.ramps) is None:
        return Cycle(read_cycle(stated, period, unit), stated.random_start)
    hold = stated.hold_steps or [
        max(1, round(min(seconds / (period or 1), 1e15))) for seconds in stated.hold_seconds or ()
    ]
    return Levels((span[0], span[1]), (hold[0], hold[1]), stated.ramps is not None)


def _check_span(
    config: Config, key: str, span: tuple[float, float], signal: int, spec: Spec
) -> None:
    largest = float(np.finfo(np.float32).max)
    ranges = [("task.keep", b.low, b.high) for b in spec.loop.keep if b.signal == signal]
    lows, highs = observation_limits(config, spec)
    ranges.append(("safety.observation_limits", lows[signal], highs[signal]))
    for section, low, high in (*ranges, ("float32", -largest, largest)):
        for value in span:
            if not low <= value <= high:
                held = f"{section} holds {name_at(spec, signal)} within {low:g} to {high:g}"
                raise config.error(key, f"reaches {value:g}, but {held}; change one of them")

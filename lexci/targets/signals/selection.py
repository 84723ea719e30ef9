"""Which of a plant's signals a config observes, sets and draws, and its task."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import cycle
from typing import Any, TypeVar

import numpy as np

from lexci.config.schema import Config
from lexci.config.signals import NamedSignals
from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.targets.signals.quantity import Lookup, Quantity, Values
from lexci.task.signals import SignalTask, step_function

_T = TypeVar("_T")


def listed(name: str, signals: Mapping[str, _T], key: str) -> _T:
    """The entry for one of the signals that a config lists under that key."""
    if name not in signals:
        raise DataError(f"{name} is not under {key}; {suggestion(name, signals)}")
    return signals[name]


class Selection:
    """Making one checks it."""

    def __init__(self, config: Config, readable: Lookup, action: Lookup, start: Lookup) -> None:
        section, self._key = config.target.plant, f"target.{config.target.kind}"
        assert isinstance(section, NamedSignals)
        self.section, self._start = section, start
        self.actions = list(self._actions(config, action))
        self.read = {quantity.name: quantity for quantity, _, _ in self.actions}
        for key in ("observations", "recorded"):
            with config.blaming(f"{self._key}.{key}"):
                names = [name for name in getattr(section, key) if name not in section.setpoints]
                self.read |= {name: readable(name) for name in names}
        for name in section.setpoints:
            with suppress(DataError):
                readable(name)
                problem = "is a signal of the plant; rename it, or move it under start"
                raise config.error(f"{self._key}.setpoints.{name}", problem)
        for key, values in {
            f"{self._key}.start": section.start,
            f"{self._key}.setpoints": section.setpoints,
            "parameters": config.parameters,
            "validation.parameters": config.validation.parameters if config.validation else {},
        }.items():
            for name, value in values.items():
                with config.blaming(f"{key}.{name}"):
                    self.draw({name: value}, np.random.default_rng(0))
        reward, ends = (
            step_function(config, f"{self._key}.{key}", function) if function else None
            for key, function in (("reward", section.reward), ("terminated", section.terminated))
        )
        self.task = SignalTask(reward, ends)

    def draw(self, stated: Mapping[str, Any], random: np.random.Generator) -> Values:
        """One value for each of these start values and setpoints."""
        values = {}
        for name, given in stated.items():
            quantity = Quantity(name) if name in self.section.setpoints else self._start(name)
            value = quantity.checked(given)
            if isinstance(value, list):
                # So that the values at the two ends are as likely as the others.
                margin = quantity.resolution / 2
                drawn = random.uniform(value[0] - margin, value[1] + margin)
                value = quantity.nearest(drawn, *value)
            values[name] = value
        return values

    def _actions(self, config: Config, action: Lookup) -> Iterator[tuple[Quantity, float, float]]:
        """Each with the bounds that the guard holds, so that rounding stays within them too."""
        lows = cycle(config.safety.action_low or [-math.inf])  # for the continuous ones alone
        highs = cycle(config.safety.action_high or [math.inf])
        for name, bounds in self.section.actions.items():
            low, high = bounds
            with config.blaming(f"{self._key}.actions.{name}"):
                quantity = action(name)
                quantity.checked(bounds)
                if name in self.section.discrete:
                    _check_choices(quantity, int(low), int(high))
                else:
                    low, high = max(next(lows), low), min(next(highs), high)
                if low < high:  # or else the safety bounds are refused with the spec
                    quantity.nearest(low, low, high)
            yield quantity, low, high


def _check_choices(quantity: Quantity, first: int, last: int) -> None:
    for choice in range(first, last + 1):
        if not math.isclose(nearest := quantity.nearest(choice, first, last), choice, abs_tol=1e-6):
            steps = f"goes in steps of {quantity.resolution:g}"
            why = steps if quantity.resolution else f"comes no nearer than {nearest:g}"
            raise DataError(f"{quantity.name} {why}, so it cannot take the choice {choice}")

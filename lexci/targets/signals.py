"""Makes a stepped target of a plant whose signals go by name."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from lexci.config.schema import Config
from lexci.config.signals import NamedSignals, is_span
from lexci.config.yaml_reader import FALSE_WORDS, TRUE_WORDS
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.targets.references import Keys, resolve

Values = dict[str, Any]
_ROUNDING = 1e-6  # of a signal's resolution


@dataclass(frozen=True)
class Quantity:
    """What a model or a database says about one signal."""

    name: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    resolution: float = 0.0  # it takes only the values offset + n * resolution; 0: any
    offset: float = 0.0
    choices: Mapping[str, float] = field(default_factory=dict)  # values that have names
    is_text: bool = False

    def checked(self, value: Any) -> Any:
        """A value or a `[low, high]` as the user gave it, with a value's name made a number."""
        if self.is_text:
            if not isinstance(value, str):
                raise DataError(f"{self.name} takes text, not {value}")
            return value
        if isinstance(value, bool) and self.choices:
            value = self._meant_by(value)
        if isinstance(value, str):
            if value not in self.choices:
                advice = suggestion(value, self.choices) if self.choices else "give a number"
                raise DataError(f"{self.name} has no value called {value}; {advice}")
            return self.choices[value]
        if isinstance(value, list) and not is_span(value):
            raise DataError(f"{self.name} takes one value or [low, high], not {value}")
        slack = _ROUNDING * self.resolution
        for number in value if isinstance(value, list) else [value]:
            if not self.low - slack <= number <= self.high + slack:
                raise DataError(f"{self.name} takes {self.low:g} to {self.high:g}, not {number:g}")
        return value

    def _meant_by(self, flag: bool) -> bool | str:
        """YAML reads Off as false, but the value called Off need not be 0."""
        words = TRUE_WORDS if flag else FALSE_WORDS
        names = [name for name in self.choices if name.lower() in words]
        if len(names) == 1:
            return names[0]
        if (self.low, self.high) != (0, 1):
            advice = f"write one of {', '.join(self.choices)} in quotes, or a number"
            raise DataError(f"{self.name} is no flag; {advice}")
        return flag

    def nearest(self, value: float, low: float, high: float) -> float:
        """The closest value that the signal can take from `low` to `high`."""
        if not self.resolution:
            return value
        first = math.ceil((low - self.offset) / self.resolution - _ROUNDING)
        last = math.floor((high - self.offset) / self.resolution + _ROUNDING)
        if first > last:
            raise DataError(
                f"{self.name} goes in steps of {self.resolution:g}, "
                f"and none lies from {low:g} to {high:g}"
            )
        count = round((value - self.offset) / self.resolution)
        return self.offset + self.resolution * min(max(count, first), last)


# Gives the signal of a name, or raises a DataError that says why it cannot be used so.
Lookup = Callable[[str], Quantity]


@contextmanager
def blaming(config: Config, key: str) -> Iterator[None]:
    """Turns a DataError into an error about that key."""
    try:
        yield
    except DataError as error:
        raise config.error(key, f"cannot be used: {error}") from None


class Task:
    """The config's choice among a plant's signals. Making one checks it."""

    def __init__(self, config: Config, readable: Lookup, action: Lookup, start: Lookup) -> None:
        section, self._key = config.target.source, f"target.{config.target.kind}"
        assert isinstance(section, NamedSignals)
        self.section, self._start = section, start
        self.actions = list(self._actions(config, action))
        self.read = {quantity.name: quantity for quantity, _, _ in self.actions}
        for key in ("observations", "recorded"):
            with blaming(config, f"{self._key}.{key}"):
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
                with blaming(config, f"{key}.{name}"):
                    self.draw({name: value}, np.random.default_rng(0))
        self.reward = self._function(config, "reward")
        self.terminated = self._function(config, "terminated") if section.terminated else None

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
        size = len(self.section.actions)
        lows = np.resize(config.safety.action_low or -np.inf, size).tolist()
        highs = np.resize(config.safety.action_high or np.inf, size).tolist()
        for (name, bounds), lowest, highest in zip(
            self.section.actions.items(), lows, highs, strict=True
        ):
            low, high = max(lowest, bounds[0]), min(highest, bounds[1])
            with blaming(config, f"{self._key}.actions.{name}"):
                quantity = action(name)
                quantity.checked(bounds)
                if low < high:  # or else the safety bounds are refused with the spec
                    quantity.nearest(low, low, high)
            yield quantity, low, high

    def _function(self, config: Config, name: str) -> Callable[[Values, Values], Any]:
        return signal_function(config, f"{self._key}.{name}", getattr(self.section, name))


def signal_function(config: Keys, key: str, reference: str) -> Callable[[Values, Values], Any]:
    """The user's function of `(signals)` or `(signals, before)`, to be called with both."""
    function = resolve(config, key, reference)
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    # Any other with a default is the function's own.
    given = [p for p in named if p.default is p.empty or p.name == "before"]
    by_position = [p for p in named if p.kind is not p.KEYWORD_ONLY]
    if len(given) not in (1, 2) or given != by_position[: len(given)]:
        raise config.error(key, "must take (signals) or (signals, before)")
    return function if len(given) == 2 else lambda signals, _: function(signals)


class Signals(dict[str, float]):
    """What the user's functions get."""

    def __missing__(self, name: str) -> float:
        raise DataError(
            f"the reward or terminated function asks for the signal {name}, which is not among "
            f"observations, actions, setpoints and recorded; {suggestion(str(name), self)}"
        )


class SignalTarget(gymnasium.Env[Array, Array], ABC):
    """A subclass moves the plant; this class sees to spaces, seeds and the user's functions."""

    def __init__(self, task: Task) -> None:
        self.task = task
        section = task.section
        self.observation_space = Box(-np.inf, np.inf, (len(section.observations),), np.float64)
        low, high = np.array(list(section.actions.values()), np.float64).T
        self.action_space = Box(low, high, dtype=np.float64)
        units = {name: quantity.unit for name, quantity in task.read.items()}
        self.observation_names, self.action_names = (
            [f"{name} [{units.get(name, '')}]" for name in names]
            for names in (section.observations, section.actions)
        )
        self._setpoints: Values = {}
        self._signals = Signals()

    @abstractmethod
    def start_plant(self, start: Values) -> Values:
        """Begin an episode with these start values, and return the signals of `task.read`."""

    @abstractmethod
    def step_plant(self, action: Array) -> tuple[Values, bool, bool]:
        """Those signals after a step, and whether the plant has terminated or truncated."""

    def named(self, action: Array) -> Values:
        """The action as the plant can take it."""
        return {
            quantity.name: quantity.nearest(float(value), low, high)
            for (quantity, low, high), value in zip(self.task.actions, action, strict=True)
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        section = self.task.section
        # A parameter comes last, so that it leaves the draws of the others as they are.
        values = self.task.draw(section.start | section.setpoints, self.np_random)
        values |= self.task.draw(options or {}, self.np_random)
        self._setpoints = {name: values.pop(name) for name in section.setpoints}
        return self._observe(self.start_plant(values)), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        task, before = self.task, self._signals
        values, terminated, truncated = self.step_plant(action)
        observation, signals = self._observe(values), self._signals
        info = {name: signals[name] for name in task.section.recorded}
        terminated |= bool(task.terminated and task.terminated(signals, before))
        return observation, task.reward(signals, before), terminated, truncated, info

    def _observe(self, values: Values) -> Array:
        self._signals = Signals(values | self._setpoints)
        names = self.task.section.observations
        return np.array([self._signals[name] for name in names], np.float64)

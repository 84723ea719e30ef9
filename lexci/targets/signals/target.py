"""Makes a stepped target of a plant whose signals go by name."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from lexci.config.signals import NamedSignals, choices_within
from lexci.core.action_parts import part_name
from lexci.core.arrays import Array
from lexci.targets.signals.quantity import Values
from lexci.targets.signals.selection import Selection
from lexci.task.signals import Signals

Action = Array | dict[str, Array]


def _action_space(section: NamedSignals) -> gymnasium.Space[Any]:
    """Several actions make a dict if one of them is discrete."""
    if not section.discrete:
        low, high = np.array(list(section.actions.values()), np.float64).T
        return Box(low, high, dtype=np.float64)
    parts: list[tuple[str, gymnasium.Space[Any]]] = [
        (part_name(name), Discrete(choices_within(low, high), start=int(low)))
        if name in section.discrete
        else (part_name(name), Box(low, high, (), np.float64))
        for name, (low, high) in section.actions.items()
    ]
    return Dict(parts) if len(parts) > 1 else parts[0][1]


class SignalTarget(gymnasium.Env[Array, Action], ABC):
    """A subclass moves the plant; this class sees to spaces, seeds and the task."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        section = selection.section
        self.observation_space = Box(-np.inf, np.inf, (len(section.observations),), np.float64)
        self.action_space = _action_space(section)
        units = {name: quantity.unit for name, quantity in selection.read.items()}
        self.observation_names, self.action_names = (
            [f"{name} [{units.get(name, '')}]" for name in names]
            for names in (section.observations, section.actions)
        )
        self._setpoints: Values = {}
        self._signals = Signals()

    @abstractmethod
    def start_plant(self, start: Values) -> Values:
        """Begin an episode with these start values, and return the signals of `selection.read`."""

    @abstractmethod
    def step_plant(self, action: Action) -> tuple[Values, bool, bool]:
        """Those signals after a step, and whether the plant has terminated or truncated."""

    def named(self, action: Action) -> Values:
        """The action as the plant can take it."""
        names, named = self.selection.section.actions, {}
        values = (
            [action[part_name(n)] for n in names] if isinstance(action, dict) else np.ravel(action)
        )
        for (quantity, low, high), value in zip(self.selection.actions, values, strict=True):
            named[quantity.name] = quantity.nearest(float(value), low, high)
        for name in self.selection.section.discrete:  # 700 steps of 0.01 are not quite 7
            named[name] = float(round(named[name]))
        return named

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        section = self.selection.section
        # A parameter comes last, so that it leaves the draws of the others as they are.
        values = self.selection.draw(section.start | section.setpoints, self.np_random)
        values |= self.selection.draw(options or {}, self.np_random)
        self._setpoints = {name: values.pop(name) for name in section.setpoints}
        return self._observe(self.start_plant(values)), {}

    def step(self, action: Action) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        before = self._signals
        values, terminated, truncated = self.step_plant(action)
        observation, signals = self._observe(values), self._signals
        reward, has_ended = self.selection.task.outcome(signals, before)
        info = {name: signals[name] for name in self.selection.section.recorded}
        return observation, reward, terminated or has_ended, truncated, info

    def _observe(self, values: Values) -> Array:
        self._signals = Signals(values | self._setpoints)
        names = self.selection.section.observations
        return np.array([self._signals[name] for name in names], np.float64)

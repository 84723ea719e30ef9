"""Makes a stepped target of a plant whose signals go by name."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from lexci.core.arrays import Array
from lexci.targets.signals.quantity import Values
from lexci.targets.signals.selection import Selection
from lexci.task.signals import Signals


class SignalTarget(gymnasium.Env[Array, Array], ABC):
    """A subclass moves the plant; this class sees to spaces, seeds and the task."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        section = selection.section
        self.observation_space = Box(-np.inf, np.inf, (len(section.observations),), np.float64)
        low, high = np.array(list(section.actions.values()), np.float64).T
        self.action_space = Box(low, high, dtype=np.float64)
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
    def step_plant(self, action: Array) -> tuple[Values, bool, bool]:
        """Those signals after a step, and whether the plant has terminated or truncated."""

    def named(self, action: Array) -> Values:
        """The action as the plant can take it."""
        return {
            quantity.name: quantity.nearest(float(value), low, high)
            for (quantity, low, high), value in zip(self.selection.actions, action, strict=True)
        }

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

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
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

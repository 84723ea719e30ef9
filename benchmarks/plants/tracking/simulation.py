"""Puts a process in a loop: setpoints and loads that step, dead time, and sensor noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from benchmarks.plants.tracking.description import Plant, Process
from lexci.core.arrays import Array
from lexci.targets.examples.valve import HOLD, HOLDS, LOAD_LEAD, DeadTime, check_factors

STEPS = HOLD * HOLDS


@dataclass(frozen=True)
class Scenario:
    """All that is random in an episode. Further axes count episodes."""

    setpoints: Array  # (HOLDS + 1, tracked)
    loads: Array  # (HOLDS + 1, loads)
    start: Array  # (tracked,)
    noise: Array  # (STEPS + 1, measured)

    @classmethod
    def draw(cls, plant: Plant, random: np.random.Generator) -> "Scenario":
        low, high = np.transpose([signal.setpoints for signal in plant.tracked])
        noise = [signal.noise for signal in (*plant.tracked, *plant.extra)]
        return cls(
            random.uniform(low, high, (HOLDS + 1, len(low))),
            random.uniform(-1.0, 1.0, (HOLDS + 1, plant.loads)),
            random.uniform(low, high, len(low)),
            random.normal(0.0, noise, (STEPS + 1, len(noise))),
        )

    @classmethod
    def side_by_side(cls, plant: Plant, seeds: Sequence[int], copies: int) -> "Scenario":
        """The episodes of these seeds, with two further axes: (seeds, copies)."""
        drawn = [vars(cls.draw(plant, np.random.default_rng(seed))).values() for seed in seeds]
        parts = [np.stack(part, axis=-1)[..., None] for part in zip(*drawn, strict=True)]
        return cls(*(np.broadcast_to(part, (*part.shape[:-1], copies)) for part in parts))


class Episode:
    def __init__(
        self, plant: Plant, process: Process, scenario: Scenario, gain: float, delay: float
    ) -> None:
        self._plant, self._process, self._scenario, self._gain = plant, process, scenario, gain
        self._state, action = process.start(scenario.start)
        self._dead_time = DeadTime(delay * plant.dead_steps, action)
        self._rest = column([action.rest for action in plant.actions], action)
        self.steps = 0

    @property
    def output(self) -> Array:
        """The tracked signals without noise."""
        return self._state[: len(self._plant.tracked)]

    def observe(self) -> Array:
        noise = self._scenario.noise[self.steps]
        setpoints = self._scenario.setpoints[self.steps // HOLD]
        return np.concatenate([self._state[: len(noise)] + noise, setpoints])

    def step(self, action: Array) -> None:
        scaled = self._rest + self._gain * (self._plant.clip(action) - self._rest)
        load = self._scenario.loads[(self.steps + LOAD_LEAD) // HOLD]
        self._state = self._process.advance(self._state, self._dead_time.shift(scaled), load)
        self.steps += 1


class Loop(gymnasium.Env[Array, Array]):
    """The reward is minus the measured error in tolerances. `info` has `true_NAME` for each."""

    def __init__(
        self, plant: Plant, gain: float, delay: float, process: Process | None = None
    ) -> None:
        check_factors(gain, delay)
        low, high = np.array([(action.low, action.high) for action in plant.actions], np.float32).T
        self.action_space = Box(low, high)
        self.observation_space = Box(-np.inf, np.inf, (len(plant.observations),), np.float32)
        self.dt = plant.dt
        self._plant, self._gain, self._delay = plant, gain, delay
        self._process = process or plant.process()
        self._tolerances = np.array([signal.tolerance for signal in plant.tracked])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        scenario = Scenario.draw(self._plant, self.np_random)
        self._episode = Episode(self._plant, self._process, scenario, self._gain, self._delay)
        return self._observe()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        count = len(self._tolerances)
        setpoints = self._episode.observe()[-count:]
        self._episode.step(np.asarray(action, np.float64))
        observation, info = self._observe()
        error = np.mean(np.abs(observation[:count] - setpoints) / self._tolerances)
        return observation, -float(error), False, self._episode.steps == STEPS, info

    def _observe(self) -> tuple[Array, dict[str, Any]]:
        outputs = zip(self._plant.tracked, self._episode.output, strict=True)
        info = {f"true_{signal.name}": float(value) for signal, value in outputs}
        return self._episode.observe().astype(np.float32), info


def runge_kutta(rates: Callable[[Array], Array], state: Array, time: float) -> Array:
    """One step of the classical fourth-order method."""
    first = rates(state)
    second = rates(state + time / 2 * first)
    third = rates(state + time / 2 * second)
    fourth = rates(state + time * third)
    return np.asarray(state + time / 6 * (first + 2 * (second + third) + fourth))


def column(values: Sequence[float], like: Array) -> Array:
    """One value for each signal, shaped to broadcast over the copies of `like`."""
    return np.reshape(values, (-1,) + (1,) * (like.ndim - 1))

"""Example plants that need nothing but NumPy."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from lexci.core.arrays import Array


class Oven(gymnasium.Env[Array, Array]):
    """Hold an oven at a setpoint through a sluggish heater, in the units of its data sheet.

    Observed: oven temperature, heater temperature and setpoint in K, and the air pressure in Pa,
    which is of no use. The action is the heater's power, 2,000 to 6,000 W. The reward is 5,000
    less 100 for each kelvin off the setpoint.
    """

    dt = 10.0

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, (4,), np.float64)
        self.action_space = Box(2000.0, 6000.0, (1,), np.float32)
        self._oven = self._heater = self._setpoint = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._oven, drawn = self.np_random.uniform(1040.0, 1160.0, 2)
        self._setpoint = (options or {}).get("setpoint", drawn)
        self._heater = self._oven
        return self._observe(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        steady = 700.0 + 0.1 * float(action[0])
        self._heater += self.dt / 40.0 * (steady - self._heater)
        self._oven += self.dt / 150.0 * (self._heater - self._oven)
        reward = 5000.0 - 100.0 * abs(self._oven - self._setpoint)
        return self._observe(), reward, False, False, {}

    def _observe(self) -> Array:
        pressure = self.np_random.normal(101_325.0, 150.0)
        return np.array([self._oven, self._heater, self._setpoint, pressure])


class HiddenSpeedPendulum(gymnasium.Env[Array, Array]):
    """Gymnasium's Pendulum-v1, of which only the angle's cosine and sine are observed."""

    dt = 0.05

    def __init__(self) -> None:
        self._pendulum = gymnasium.make("Pendulum-v1").unwrapped
        self.observation_space = Box(-1.0, 1.0, (2,), np.float32)
        self.action_space = self._pendulum.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self._pendulum.reset(seed=seed, options=options)[0][:2], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, reward, *_ = self._pendulum.step(action)
        return observation[:2], float(reward), False, False, {}


class PointGoal(gymnasium.Env[Any, Array]):
    """Steer a point to a goal in a four-dimensional box. The reward is 0 there and -1 elsewhere.

    The goal fills a hundred-thousandth of the box, so that chance all but never finds it.
    """

    _DIMENSIONS = 4
    _RADIUS = 0.075
    _SPEED = 0.15

    def __init__(self) -> None:
        box = Box(-1.0, 1.0, (self._DIMENSIONS,), np.float32)
        self.observation_space = Dict({"achieved_goal": box, "desired_goal": box})
        self.action_space = box
        self._position = self._goal = np.zeros(self._DIMENSIONS, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        places = self.np_random.uniform(-0.8, 0.8, (2, self._DIMENSIONS))
        self._position, self._goal = places.astype(np.float32)
        return self._observe(), {}

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        self._position = np.clip(self._position + self._SPEED * action, -1, 1).astype(np.float32)
        reward = self.compute_reward(self._position, self._goal, {})
        return self._observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> float:
        return 0.0 if np.linalg.norm(achieved_goal - desired_goal) <= self._RADIUS else -1.0

    def _observe(self) -> dict[str, Array]:
        return {"achieved_goal": self._position.copy(), "desired_goal": self._goal.copy()}


class Catch(gymnasium.Env[Any, Any]):
    """Move a paddle under falling balls, by a noisy colour image of 12 by 12 pixels alone.

    The actions are -1, 0 and 1 pixels to the right, and the mask forbids a move into a wall. A
    ball falls for 11 steps, and gives 1 if it is caught and -1 if not.
    """

    _SIDE = 12
    _REACH = 1  # of the paddle, to either side of its middle

    def __init__(self) -> None:
        image = Box(0, 255, (self._SIDE, self._SIDE, 3), np.uint8)
        self.observation_space = Dict({"action_mask": MultiBinary(3), "image": image})
        self.action_space = Discrete(3, start=-1)
        self._paddle = self._row = self._column = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self._paddle = int(self.np_random.integers(self._REACH, self._SIDE - self._REACH))
        self._drop()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        if not self._allowed()[action + 1]:
            raise ValueError("the paddle has hit a wall")
        self._paddle += int(action)
        self._row += 1
        reward = 0.0
        if self._row == self._SIDE - 1:
            reward = 1.0 if abs(self._column - self._paddle) <= self._REACH else -1.0
            self._drop()
        return self._observe(), reward, False, False, {}

    def _drop(self) -> None:
        self._row, self._column = 0, int(self.np_random.integers(self._SIDE))

    def _allowed(self) -> Array:
        middles = self._paddle + np.arange(-1, 2)
        allowed: Array = (middles >= self._REACH) & (middles < self._SIDE - self._REACH)
        return allowed.astype(np.int8)

    def _observe(self) -> dict[str, Array]:
        image = self.np_random.integers(32, size=(self._SIDE, self._SIDE, 3), dtype=np.uint8)
        image[self._row, self._column] = 255, 160, 0
        image[-1, self._paddle - self._REACH : self._paddle + self._REACH + 1] = 0, 160, 255
        return {"action_mask": self._allowed(), "image": image}

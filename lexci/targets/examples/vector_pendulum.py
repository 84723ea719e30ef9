"""An example of a vectorised plant: each NumPy call works on all copies."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from lexci.core.arrays import Array

_TOP_SPEED = 8.0  # rad/s
_TOP_TORQUE = 2.0  # N m


class VectorPendulum(VectorEnv[Array, Array, Array]):
    """Rods of 1 kg and 1 m to swing up, with the equations and the starts of Pendulum-v1."""

    dt = 0.05

    def __init__(self, num_envs: int = 1, max_episode_steps: int = 200, g: float = 10.0) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs, self._max_episode_steps, self._gravity = num_envs, max_episode_steps, g
        top = np.array([1, 1, _TOP_SPEED], np.float32)
        self.single_observation_space = Box(-top, top)
        self.single_action_space = Box(-_TOP_TORQUE, _TOP_TORQUE, (1,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._generators = [np.random.default_rng() for _ in range(num_envs)]
        self._spread = np.array([np.pi, 1.0])
        self._start()

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """`seed` is one for each copy, or the first of them."""
        if seed is not None:
            seeds = seed if isinstance(seed, list) else range(seed, seed + self.num_envs)
            self._generators = [np.random.default_rng(each) for each in seeds]
        options = options or {}
        self._spread = np.array([options.get("x_init", np.pi), options.get("y_init", 1.0)])
        self._start()
        return self._observe(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        never = np.zeros(self.num_envs, bool)
        if self._steps == self._max_episode_steps:  # all end together, and so restart together
            self._start()
            return self._observe(), np.zeros(self.num_envs), never, never.copy(), {}
        torque = np.minimum(np.maximum(actions[:, 0], -_TOP_TORQUE), _TOP_TORQUE)
        off_upright = (self._angle + np.pi) % (2 * np.pi) - np.pi
        costs = off_upright**2 + 0.1 * self._speed**2 + 0.001 * torque**2
        speed = self._speed + self.dt * (1.5 * self._gravity * np.sin(self._angle) + 3 * torque)
        self._speed: Array = np.minimum(np.maximum(speed, -_TOP_SPEED), _TOP_SPEED)
        self._angle: Array = self._angle + self.dt * self._speed
        self._steps += 1
        return self._observe(), -costs, never, never | (self._steps == self._max_episode_steps), {}

    def _start(self) -> None:
        draws = np.array([generator.random(2) for generator in self._generators])
        self._angle, self._speed = ((2 * draws - 1) * self._spread).T
        self._steps: int = 0

    def _observe(self) -> Array:
        return np.array([np.cos(self._angle), np.sin(self._angle), self._speed], np.float32).T

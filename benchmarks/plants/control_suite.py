"""The tasks of the DeepMind Control Suite (Tunyasuvunakool et al., 2020), as Gymnasium targets."""

import os
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from lexci.core.arrays import Array

EPISODE_STEPS = 1000  # of the simulator


class ControlSuite(gymnasium.Env[Array, Array]):
    """`task` is such as walker-walk. Each action is held for `repeat` of the simulator's steps."""

    def __init__(self, task: str, repeat: int) -> None:
        os.environ.setdefault("MUJOCO_GL", "disable")
        from dm_control import suite

        self._env, self._repeat = suite.load(*task.split("-")), repeat
        actions = self._env.action_spec()
        size = sum(int(np.prod(each.shape)) for each in self._env.observation_spec().values())
        self.observation_space = Box(-np.inf, np.inf, (size,), np.float32)
        self.action_space = Box(actions.minimum.astype("f4"), actions.maximum.astype("f4"))
        self.dt = repeat * self._env.control_timestep()
        self._max_episode_steps = EPISODE_STEPS // repeat

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return _flat(self._env.reset().observation), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        steps = [self._env.step(action) for _ in range(self._repeat)]
        reward = float(sum(step.reward for step in steps))
        return _flat(steps[-1].observation), reward, False, bool(steps[-1].last()), {}


def _flat(observation: dict[str, Array]) -> Array:
    return np.concatenate([np.ravel(each) for each in observation.values()], dtype=np.float32)

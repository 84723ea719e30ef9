"""A plant that is seen through a camera."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from lexci.core.arrays import Array

_Step = tuple[dict[str, Array], float, bool, bool, dict[str, Any]]


class Static(gymnasium.Env[Any, Any]):
    """Every frame is new noise, so no two are alike and none can be compressed. Beside it stand
    a position and its goal."""

    def __init__(self, side: int = 84) -> None:
        self._shape, place = (side, side, 3), Box(-1, 1, (2,), np.float32)
        image = Box(0, 255, self._shape, np.uint8)
        self.observation_space = Dict(image=image, achieved_goal=place, desired_goal=place)
        self.action_space = place
        self._goal = np.zeros(2, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self._goal = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self._observe(np.zeros(2, np.float32)), {}

    def step(self, action: Array) -> _Step:
        reward = float(self.compute_reward(action, self._goal, {}))
        return self._observe(action), reward, False, False, {}

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Any:
        return -np.linalg.norm(achieved - desired, axis=-1)

    def _observe(self, place: Array) -> dict[str, Array]:
        pixels = np.frombuffer(self.np_random.bytes(int(np.prod(self._shape))), np.uint8)
        image = pixels.reshape(self._shape)
        return {"image": image, "achieved_goal": place.copy(), "desired_goal": self._goal}

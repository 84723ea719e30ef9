"""Plants that are seen through a camera."""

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


class Spot(gymnasium.Env[Any, Any]):
    """Steer a red spot onto a green one, on a noisy grey ground. Only the camera shows them.

    A step moves it by up to a tenth of the image, and costs its distance, as a share of the side.
    """

    def __init__(self, side: int = 42) -> None:
        self._side = side
        self.observation_space = Dict(image=Box(0, 255, (side, side, 3), np.uint8))
        self.action_space = Box(-1, 1, (2,), np.float32)
        self._spots = np.zeros((2, 2))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self._spots = self.np_random.uniform(0.1, 0.9, (2, 2))
        return self._observe(), {}

    def step(self, action: Array) -> _Step:
        self._spots[0] = np.clip(self._spots[0] + 0.1 * action, 0.1, 0.9)
        distance = float(np.linalg.norm(self._spots[0] - self._spots[1]))
        return self._observe(), -distance, False, False, {}

    def _observe(self) -> dict[str, Array]:
        side, reach = self._side, self._side // 14
        image = self.np_random.integers(100, 120, (side, side, 3), np.uint8)
        for channel, (row, column) in enumerate((side * self._spots).astype(int)):
            image[row - reach : row + reach, column - reach : column + reach, channel] = 255
        return {"image": image}

"""The coupled tanks of configs/tanks.yaml as a plant for one policy, which drives both pumps."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from lexci.core.arrays import Array
from lexci.targets.examples.tanks import CoupledTanks


class WholeTanks(gymnasium.Env[Array, Array]):
    """It observes each level and setpoint once. The reward is the sum of the two agents'."""

    dt = CoupledTanks.dt

    def __init__(self) -> None:
        self._tanks = CoupledTanks()
        self.observation_space = Box(0.0, 40.0, (4,), np.float32)
        self.action_space = Box(0.0, 100.0, (2,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        return _joined(self._tanks.reset(seed)[0]), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        seen, rewards, _, truncated, _ = self._tanks.step({"left": action[:1], "right": action[1:]})
        return _joined(seen), sum(rewards.values()), False, all(truncated.values()), {}


def _joined(observations: dict[str, Array]) -> Array:
    return np.concatenate([own[:2] for own in observations.values()])

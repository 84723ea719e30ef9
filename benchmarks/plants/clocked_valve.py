"""The valve at 1 kHz, with a third signal that says when each sample was taken."""

import time
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from lexci.core.arrays import Array
from lexci.targets.examples.valve import Valve

WRAP_SECONDS = 10  # so that four digits show the clock to a millisecond


class ClockedValve(Valve):
    dt = 0.001

    def __init__(self) -> None:
        super().__init__()
        self.observation_space = Box(-np.inf, np.inf, (3,), np.float32)

    def safe_state(self) -> None:
        pass

    def _observe(self) -> tuple[Array, dict[str, Any]]:
        observation, info = super()._observe()
        return np.append(observation, np.float32(time.time() % WRAP_SECONDS)), info

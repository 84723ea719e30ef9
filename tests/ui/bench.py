"""The valve as hardware. While a file of that name lies in the current folder, it misbehaves."""

from pathlib import Path

import numpy as np

import lexci
from lexci.targets.examples.valve import Valve

SPIKE = 95.0  # l/min
HELD = 33.0  # %
FAULT = "<img src=x onerror=alert(1)> the pump has stalled"


class Bench(Valve):
    def __init__(self, period):
        super().__init__()
        self.dt = period

    def step(self, action):
        observation, *rest = super().step(action)
        if Path("fault").exists():
            raise RuntimeError(FAULT)
        if Path("spike").exists():
            Path("spike").unlink(missing_ok=True)
            observation[0] = SPIKE
        return observation, *rest

    def safe_state(self):
        """It has no state to leave."""


def joystick(observation, action):
    return lexci.Takeover(np.array([HELD])) if Path("takeover").exists() else None

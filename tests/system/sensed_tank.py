"""A tank with a choice of sensors. Each minion imports this, so it stands apart from its tests."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Tank(gymnasium.Env):
    dt = 1.0
    action_space = Box(0, 10, (1,), np.float32)

    def __init__(self, signals):
        self._signals = signals
        self.observation_space = Box(-np.inf, np.inf, (len(signals),), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._level, self._setpoint = self.np_random.uniform(3, 7, 2)
        return self._observe(), {}

    def step(self, action):
        self._level += 0.3 * (action[0] - self._level)
        return self._observe(), 7.0, False, False, {}

    def _observe(self):
        level, heat = self.np_random.normal([self._level, 300], [0.01, 1])
        values = {"level": level, "heat": heat, "setpoint": self._setpoint}
        return np.float32([values[name] for name in self._signals])

"""A stepped target: the minion runs the policy, and calls `step` once for each control period.

As it stands this simulates a motor whose speed should follow a setpoint. Replace the parts marked
YOURS with calls to your bench. Use physical units throughout: lexci does all scaling.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

Array = NDArray[np.float32]


class MotorBench(gymnasium.Env[Array, Array]):
    dt = 0.05  # seconds a step; realtime.period in the config makes the minion keep that pace

    def __init__(self, port: str = "COM3") -> None:
        self.port = port  # YOURS: open the device. Nothing may move yet.
        self.speed = self.setpoint = self.voltage = 0.0
        # Speed and setpoint in rpm. An observation's bounds may be infinite, an action's not.
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = Box(0.0, 24.0, (1,), np.float32)  # volts

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Bring the plant to a starting state. `options` holds the config's `parameters`."""
        super().reset(seed=seed)  # seeds self.np_random, so that validation is the same each time
        self.setpoint = (options or {}).get("setpoint", self.np_random.uniform(500.0, 2500.0))
        self.speed = 0.0  # YOURS: wait until the motor stands still
        return self.observe(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Apply the action, which is finite and within its limits, and measure."""
        self.voltage = float(action[0])  # YOURS: write the actuator
        self.speed += self.dt / 0.3 * (150.0 * self.voltage - self.speed)  # YOURS: read the sensor
        reward = -abs(self.speed - self.setpoint)
        # `terminated` is for the task's own end, after which nothing follows. Time limits come from
        # target.max_episode_steps. Numbers in the info are recorded with the episode.
        terminated = False
        return self.observe(), reward, terminated, False, {"voltage": self.voltage}

    def safe_state(self) -> None:
        """Make the plant safe, from any state, also just after opening it.

        Called before the first reset, after each episode, and after any fault or signal. Only your
        device's own watchdog covers a crashed PC.
        """
        self.voltage = 0.0  # YOURS: for a robot arm, no torque is not safe

    def close(self) -> None:
        """YOURS: release the device."""

    def observe(self) -> Array:
        return np.array([self.speed, self.setpoint], np.float32)


def make(**kwargs: Any) -> MotorBench:
    """The config names this as target.factory, and gives it target.kwargs."""
    return MotorBench(**kwargs)

"""A control loop: a signal should follow a reference, and the config's `task` says how closely.

As it stands this simulates an air heater with dead time, sensor noise and an unmeasured load.
Replace the parts marked YOURS with calls to your bench. Use physical units throughout.
"""

from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

Array = NDArray[np.float32]

REST = 45.0  # %, the heater's power when an episode begins; also the config's safety.rest_action


class HeaterBench(gymnasium.Env[Array, Array]):
    dt = 0.2  # seconds a step; realtime.period in the config makes the minion keep that pace

    def __init__(self, port: str = "COM3") -> None:
        self.port = port  # YOURS: open the device. Nothing may move yet.
        self.power = 0.0
        # Observe whatever you measure. The setpoint is not needed here, since lexci makes it.
        self.observation_space = Box(-np.inf, np.inf, (1,), np.float32)  # degrees Celsius
        self.action_space = Box(0.0, 100.0, (1,), np.float32)  # %

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Bring the plant to its operating point."""
        super().reset(seed=seed)  # seeds self.np_random, so that validation is the same each time
        self.power = REST  # YOURS: write the actuator
        self.plant = SimulatedHeater(self.np_random)  # YOURS: wait until the plant has settled
        return self.observe(), {}

    def begin_step(self, action: Array) -> None:
        """Apply the action, which is finite and within its limits."""
        self.power = float(action[0])  # YOURS: write the actuator

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Measure, at the next tick of the clock."""
        self.plant.advance(self.power, self.dt)  # YOURS: delete this line
        return self.observe(), 0.0, False, False, {}  # the task replaces this reward

    def safe_state(self) -> None:
        """Make the plant safe, from any state, also just after opening it.

        Called before the first reset, after each episode, and after any fault or signal. Only your
        device's own watchdog covers a crashed PC.
        """
        self.power = 0.0  # YOURS: switch the heater off

    def close(self) -> None:
        """YOURS: release the device."""

    def observe(self) -> Array:
        return np.array([self.plant.measure()], np.float32)  # YOURS: read the sensor


class SimulatedHeater:
    """YOURS: delete this class. lexci sees only its measurements, and is told none of this."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.inlet = rng.uniform(17.0, 23.0)  # the load: the temperature of the incoming air
        self.duct = deque([REST] * 4)  # a dead time of 4 steps
        self.element = REST
        self.temperature = self.inlet + 0.6 * REST

    def advance(self, power: float, dt: float) -> None:
        if self.rng.random() < dt / 15.0:  # about every 15 s
            self.inlet = self.rng.uniform(17.0, 23.0)
        self.duct.append(power)
        self.element += dt / 0.8 * (self.duct.popleft() - self.element)
        self.temperature += dt / 3.0 * (self.inlet + 0.6 * self.element - self.temperature)

    def measure(self) -> float:
        return self.temperature + self.rng.normal(0.0, 0.1)


def make(**kwargs: Any) -> HeaterBench:
    """The config names this as target.factory, and gives it target.kwargs."""
    return HeaterBench(**kwargs)

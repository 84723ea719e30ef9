"""An ordinary control loop, with dead time, stiction, noise and an unmeasured load."""

import math
from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from lexci.core.arrays import Array

HOLD = 60  # steps from one setpoint to the next, and from one load to the next
HOLDS = 3
LOAD_LEAD = 45  # steps by which a new load comes before a new setpoint
SETPOINTS = (25.0, 65.0)  # l/min
NOISE = 0.3  # l/min
DEAD_STEPS = 5
OPERATING_POINT = 54.0  # %, which gives the middle of the setpoints
_CURVE = 1.3


class Valve(gymnasium.Env[Array, Array]):
    """Hold a flow at its setpoint through a control valve.

    Observed: the measured flow and its setpoint, in l/min. The action is the opening, 0 to 100%.
    The setpoint steps every 6 s, and the load 1.5 s later. The reward is minus the measured error,
    and `info["true_flow"]` is the flow without the sensor's noise.

    `gain` scales the opening's effect around 54%, and `delay` scales the dead time of 0.5 s.
    """

    dt = 0.1

    def __init__(self, gain: float = 1.0, delay: float = 1.0) -> None:
        check_factors(gain, delay)
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = Box(0.0, 100.0, (1,), np.float32)
        self._gain, self._dead_steps = gain, delay * DEAD_STEPS

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._setpoints = self.np_random.uniform(*SETPOINTS, HOLDS + 1)
        self._loads = self.np_random.uniform(-1.0, 1.0, HOLDS + 1)
        self._flow = np.array(self.np_random.uniform(*SETPOINTS))
        self._stem = opening_for(self._flow)
        self._dead_time = DeadTime(self._dead_steps, self._stem)
        self._step = 0
        return self._observe()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        setpoint = _held(self._setpoints, self._step)
        opening = OPERATING_POINT + self._gain * (np.clip(action, 0.0, 100.0) - OPERATING_POINT)
        self._flow, self._stem = advance(
            self._flow,
            self._stem,
            self._dead_time.shift(opening[0]),
            _held(self._loads, self._step + LOAD_LEAD),
        )
        self._step += 1
        observation, info = self._observe()
        return observation, -abs(float(observation[0] - setpoint)), False, False, info

    def _observe(self) -> tuple[Array, dict[str, Any]]:
        measured = self._flow + NOISE * self.np_random.normal()
        observation = np.array([measured, _held(self._setpoints, self._step)], np.float32)
        return observation, {"true_flow": float(self._flow)}


class DeadTime:
    """Delays a signal. A fraction of a step is interpolated."""

    def __init__(self, steps: float, start: Array) -> None:
        length = int(steps) + 2
        self._values = deque([start] * length, length)
        self._fraction = steps % 1

    def shift(self, value: Array) -> Array:
        self._values.append(value)
        return self._fraction * self._values[0] + (1 - self._fraction) * self._values[1]


def check_factors(gain: float, delay: float) -> None:
    if not 0 < gain < math.inf:
        raise ValueError(f"gain is a factor above 0, such as 1.2, not {gain}")
    if not 0 <= delay < math.inf:
        raise ValueError(f"delay is a factor of 0 or more, such as 1.2, not {delay}")


def opening_for(flow: Array) -> Array:
    return 100.0 * (flow / 100.0) ** (1 / _CURVE)


def advance(flow: Array, stem: Array, opening: Array, load: Array) -> tuple[Array, Array]:
    """The flow and the stem's position one step later. The load is from -1 to 1."""
    # The stem sticks until it is 1.5% off, and then stops 0.5% short.
    gap = opening - stem
    stem = np.where(np.abs(gap) > 1.5, opening - 0.5 * np.sign(gap), stem)
    steady = 100.0 * (np.maximum(stem, 0.0) / 100.0) ** _CURVE + 8.0 * load
    return flow + (steady - flow) / 15.0, stem


def _held(levels: Array, step: int) -> Array:
    """The levels repeat, so that an episode can have any length."""
    return np.asarray(levels[step // HOLD % len(levels)])

"""Example plants with discrete actions."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from lexci.core.arrays import Array

_Step = tuple[dict[str, Array], float, bool, bool, dict[str, Any]]


class BitFlip(gymnasium.Env[Any, Any]):
    """Flip one bit in each step until all equal the goal's (Andrychowicz et al., 2017).

    The reward is 0 there, which ends the episode, and -1 elsewhere.
    """

    def __init__(self, bits: int = 15) -> None:
        row = MultiBinary(bits)
        self.observation_space = Dict({"achieved_goal": row, "desired_goal": row})
        self.action_space = Discrete(bits)
        self._bits, self._goal = np.zeros((2, bits), np.int8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self._bits, self._goal = self.np_random.integers(2, size=(2, len(self._goal)), dtype="i1")
        return self._observe(), {}

    def step(self, action: Any) -> _Step:
        self._bits[action] ^= 1
        reward = float(self.compute_reward(self._bits, self._goal, {}))
        return self._observe(), reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1)

    def _observe(self) -> dict[str, Array]:
        return {"achieved_goal": self._bits.copy(), "desired_goal": self._goal.copy()}


class Gearbox(gymnasium.Env[Any, Any]):
    """Drive a lorry up a hill, from rest to a set speed, with a pedal and three gears.

    Only the third gear gets beyond 20 m/s, and it cannot start the lorry. The mask forbids a gear
    that would overspeed the engine. A negative pedal brakes. A step's cost is the error in m/s.
    """

    dt = 1.0
    TOP_SPEEDS = np.array([11.0, 20.0, 36.0])  # m/s, of each gear
    _PULL = np.array([5.0, 3.4, 2.6])  # m/s², at the engine's best

    def __init__(self) -> None:
        speeds = Box(0.0, 36.0, (2,), np.float32)  # the lorry's, and the set one
        self.observation_space = Dict({"action_mask": MultiBinary(3), "speeds": speeds})
        self.action_space = Dict({"gear": Discrete(3, start=1), "pedal": Box(-1.0, 1.0, (1,))})
        self._speed = self._setpoint = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self._speed, self._setpoint = 0.0, self.np_random.uniform(4, 30)
        return self._observe(), {}

    def step(self, action: dict[str, Any]) -> _Step:
        if self._speed > self.TOP_SPEEDS[action["gear"] - 1]:
            raise ValueError("the engine has burst")
        self._speed = float(self.next_speed(self._speed, action["gear"], action["pedal"][0]))
        return self._observe(), -abs(self._speed - self._setpoint), False, False, {}

    @classmethod
    def next_speed(cls, speed: Any, gear: Any, pedal: Any) -> Any:
        top = cls.TOP_SPEEDS[gear - 1]
        torque = np.clip(2.5 * speed / top, 0.2, 1)  # a slow engine is weak
        pull = pedal * np.where(pedal > 0, cls._PULL[gear - 1] * torque, 2.0)
        return np.clip(speed + cls.dt * (pull - 0.55 - 0.0008 * speed**2), 0, top)

    def _observe(self) -> dict[str, Array]:
        allowed = (self._speed <= self.TOP_SPEEDS).astype(np.int8)
        return {"action_mask": allowed, "speeds": np.array([self._speed, self._setpoint], "f4")}

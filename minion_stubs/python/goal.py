"""A stepped target with a goal and a sparse reward, for hindsight experience replay (HER).

As it stands this simulates an XY table that should reach a position. Replace the parts marked YOURS
with calls to your bench. The plain stub (lexci init) explains the other methods.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from numpy.typing import NDArray

Array = NDArray[np.float32]
Observation = dict[str, Array]

TOLERANCE = 10.0  # mm


class Table(gymnasium.Env[Any, Array]):
    dt = 0.1  # seconds a step; realtime.period in the config makes the minion keep that pace

    def __init__(self, port: str = "COM3") -> None:
        self.port = port  # YOURS: open the device. Nothing may move yet.
        travel = Box(0.0, 200.0, (2,), np.float32)  # mm
        # HER needs these two keys. Add others, such as "observation", for further signals.
        self.observation_space = Dict({"achieved_goal": travel, "desired_goal": travel})
        self.action_space = Box(-150.0, 150.0, (2,), np.float32)  # mm/s
        self.position = self.goal = self.velocity = np.zeros(2, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        start, self.goal = self.np_random.uniform(20.0, 180.0, (2, 2)).astype(np.float32)
        self.position = start  # YOURS: drive there
        return self.observe(), {}

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.velocity = action  # YOURS: write the actuators
        self.position = np.clip(self.position + self.dt * action, 0.0, 200.0)  # YOURS: measure
        reward = self.compute_reward(self.position, self.goal, {})
        # is_success in an episode's last info gives the success rate.
        return self.observe(), reward, False, False, {"is_success": reward == 0.0}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> float:
        """The reward of one step under any goal. It must not touch the device.

        If reaching the goal ends your episodes, add compute_terminated with the same arguments.
        """
        return 0.0 if np.linalg.norm(achieved_goal - desired_goal) <= TOLERANCE else -1.0

    def safe_state(self) -> None:
        self.velocity = np.zeros(2, np.float32)  # YOURS

    def observe(self) -> Observation:
        return {"achieved_goal": self.position, "desired_goal": self.goal}


def make(**kwargs: Any) -> Table:
    """The config names this as target.factory, and gives it target.kwargs."""
    return Table(**kwargs)

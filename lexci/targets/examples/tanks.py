"""Two coupled tanks with a pump each: an example of a plant with several agents."""

from typing import Any, ClassVar, Self

import numpy as np
from gymnasium.spaces import Box

from lexci.core.arrays import Array

_AREA = 150.0  # cm², of each tank
_OUTLET = 14.0  # ml/s through a tank's drain, for each square root of a cm of level
_PIPE = 10.0  # the same through the pipe between the two, by the difference of their levels
_HEIGHT = 40.0  # cm
_PUMP = 150.0  # ml/s at 100%
_SUBSTEPS = 4


class CoupledTanks:
    """A PettingZoo `ParallelEnv` that needs no PettingZoo. Each agent holds one tank's level.

    An agent observes its own level, its setpoint and the other level, in cm. Its action is its
    pump's speed, 0 to 100%. Its reward is minus its distance from the setpoint. Water flows from
    the fuller tank into the other, so each pump disturbs its neighbour.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "coupled_tanks"}
    dt = 2.0
    max_episode_steps = 50

    def __init__(self) -> None:
        self.possible_agents = ["left", "right"]
        self.agents: list[str] = []
        self._observed = Box(0.0, _HEIGHT, (3,), np.float32)
        self._pumped = Box(0.0, 100.0, (1,), np.float32)
        self._rng = np.random.default_rng()
        self._levels, self._setpoints, self._steps = np.zeros(2), np.zeros(2), 0

    @property
    def unwrapped(self) -> Self:
        return self

    def observation_space(self, agent: str) -> Box:
        return self._observed

    def action_space(self, agent: str) -> Box:
        return self._pumped

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self._levels = self._rng.uniform(5.0, 30.0, 2)
        self._setpoints = self._rng.uniform(12.0, 24.0) + self._rng.uniform(-4.0, 4.0, 2)
        self.agents, self._steps = list(self.possible_agents), 0
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Array]) -> tuple[dict[str, Any], ...]:
        agents = self.agents
        inflows = _PUMP / 100 * np.array([actions[agent][0] for agent in agents], float)
        for _ in range(_SUBSTEPS):
            heads = self._levels - self._levels[::-1]
            outflows = _OUTLET * np.sqrt(self._levels) + _PIPE * np.sign(heads) * np.sqrt(
                abs(heads)
            )
            rise = self.dt / _SUBSTEPS * (inflows - outflows) / _AREA
            self._levels = np.clip(self._levels + rise, 0.0, _HEIGHT)
        self._steps += 1
        is_over = self._steps >= self.max_episode_steps
        self.agents = [] if is_over else agents
        rewards = dict(zip(agents, (-abs(self._levels - self._setpoints)).tolist(), strict=True))
        ends = dict.fromkeys(agents, False), dict.fromkeys(agents, is_over)
        return self._observe(), rewards, *ends, {agent: {} for agent in agents}

    def close(self) -> None:
        return

    def _observe(self) -> dict[str, Array]:
        rows = np.array([self._levels, self._setpoints, self._levels[::-1]], np.float32).T
        return dict(zip(self.possible_agents, rows.copy(), strict=True))

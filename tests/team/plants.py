"""Targets with several agents, on PettingZoo's own base class."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from pettingzoo import ParallelEnv

STEPS = 8


class Clockwork(ParallelEnv):
    """Each agent observes its episode's number, the step, its own number and its last action.

    Its reward in step t is its scale times t + 1. `leaves` has the step in which an agent ends,
    and whether by termination.
    """

    metadata = {}
    dt = 0.01
    scales = {"a0": 1.0, "a1": 2.0, "b": -100.0}

    def __init__(self, leaves=(), diary=None):
        self.possible_agents, self._leaves, self._diary = list(self.scales), dict(leaves), diary

    def observation_space(self, agent):
        return Box(-np.inf, np.inf, (4,), np.float32)

    def action_space(self, agent):
        return Box(10.0, 20.0, (2,), np.float32) if agent == "b" else Box(-1.0, 1.0, (1,))

    def reset(self, seed=None, options=None):
        self.agents, self._episode, self._step = list(self.possible_agents), seed % 9973, 0
        return self._observe(dict.fromkeys(self.agents, (0,))), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(actions[agent]) for agent in actions)
        self._note("step")
        self._step += 1
        ends = {agent: self._leaves.get(agent, (STEPS, False)) for agent in actions}
        terminated = {a: self._step == step and fails for a, (step, fails) in ends.items()}
        truncated = {a: self._step == step and not fails for a, (step, fails) in ends.items()}
        self.agents = [agent for agent, (step, _) in ends.items() if self._step < step]
        rewards = {agent: self.scales[agent] * self._step for agent in actions}
        infos = {agent: {"heat": self._step} for agent in actions}
        return self._observe(actions), rewards, terminated, truncated, infos

    def safe_state(self):
        self._note("safe")

    def _observe(self, actions):
        numbers = {agent: number for number, agent in enumerate(self.possible_agents)}
        return {
            agent: np.float32([self._episode, self._step, numbers[agent], action[0]])
            for agent, action in actions.items()
        }

    def _note(self, word):
        if self._diary:
            with Path(self._diary).open("a") as file:
                print(word, file=file)


class Workshop(ParallelEnv):
    """A gearbox that must shift in each of its three steps, and a cart with a goal."""

    metadata = {}

    def __init__(self):
        self.possible_agents = ["gears", "cart"]

    def observation_space(self, agent):
        place = Box(-9.0, 9.0, (1,), np.float32)
        if agent == "cart":
            return Dict({"achieved_goal": place, "desired_goal": place})
        return Dict({"action_mask": MultiBinary(3), "speed": place})

    def action_space(self, agent):
        return Box(-1.0, 1.0, (1,)) if agent == "cart" else Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self._gear, self._place, self._step = ["gears", "cart"], 1, np.zeros(1, "f"), 0
        return self._observe(), {}

    def step(self, actions):
        assert list(actions) == self.agents
        if "gears" in actions:
            assert actions["gears"] != self._gear and actions["gears"].dtype == np.int64
            self._gear = actions["gears"]
        self._place, self._step = self._place + actions["cart"], self._step + 1
        rewards = {"gears": float(self._gear), "cart": self.compute_reward(self._place, 5.0, {})}
        terminated, truncated = {"gears": self._step == 3, "cart": False}, self._step == STEPS
        self.agents = ["gears"] * (self._step < 3) + ["cart"] * (not truncated)
        return self._observe(), rewards, terminated, {"gears": False, "cart": truncated}, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -float(np.abs(achieved_goal - desired_goal)[0])

    def _observe(self):
        mask = (np.arange(1, 4) != self._gear) & (self._step < 3)
        return {
            "gears": {"action_mask": mask.astype(np.int8), "speed": self._place},
            "cart": {"achieved_goal": self._place, "desired_goal": np.float32([5])},
        }


class AsOne(gymnasium.Env):
    """For one policy, with attributes that happen to have these names."""

    possible_agents, joint_spec = ["shoulder", "elbow"], "revolute"
    observation_space = action_space = Box(-1.0, 1.0, (2,))


def stay_in_first_gear(observation, action):
    return action | {"gears": 1}


def doubled(batch, episode):
    batch.rewards[:] *= 2
    return batch

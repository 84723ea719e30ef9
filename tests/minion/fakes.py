"""Targets, policies and a control side for tests that need no process and no socket."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, Tuple

import lexci
from lexci.config.loader import load_config
from lexci.core.job import Assignment, Job, JobKey
from lexci.core.layers import Dense
from lexci.core.policy import LOGITS, MEAN, Policy
from lexci.minion.control import messages
from lexci.minion.control.loop import run_control
from lexci.minion.control.port import Port
from lexci.targets.describing import describe_target
from tests.fixtures.samples import ARM

HERE = "tests.minion.fakes"
LOW, HIGH = 2000.0, 6000.0

SPACES = {
    "flat": Box(-np.inf, np.inf, (2,), np.float32),
    "grid": Box(-np.inf, np.inf, (6, 3), np.float32),
    "dict": Dict({"a": Box(-np.inf, np.inf, (2,)), "b": Box(-np.inf, np.inf, (2, 2))}),
}

# What the references in a test's config find.
plugged = {}


def target():
    return plugged["target"]


def hook(observation, action):
    return plugged["hook"](observation, action)


def controller(observation):
    return [3000.0 + 10 * np.ravel(observation)[0]]


class Counter(gymnasium.Env):
    """Each observed value is the number of steps so far, and so is the reward's size.

    It writes every observation into the same arrays, and spoils each action that it is given.
    `script` maps a step to a function that gets, and may change, that step's result.
    """

    dt = 0.1

    def __init__(self, layout="flat", script=None, action_shape=(1,)):
        self.observation_space = SPACES[layout]
        self.action_space = Box(LOW, HIGH, action_shape, np.float32)
        self.script = script or {}
        self.calls, self.actions, self.resets = [], [], []
        self._observation = self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        self.calls.append("reset")
        self.resets.append((seed, options))
        self.count = 0
        return self._observe(), {}

    def step(self, action):
        self.calls.append("step")
        self.actions.append(action.copy())
        action[...] = np.nan
        self.count += 1
        result = [self._observe(), -float(self.count), False, False, {}]
        self.script.get(self.count, lambda _: None)(result)
        return tuple(result)

    def safe_state(self):
        self.calls.append("safe_state")

    def close(self):
        self.calls.append("close")

    def _observe(self):
        observation = self._observation
        for values in observation.values() if isinstance(observation, dict) else [observation]:
            values[...] = self.count
        return observation


class Arm(gymnasium.Env):
    """A dict of actions and of masks. In step t they forbid the gear t % 3 + 1 and a valve's -1."""

    dt = 0.1
    action_space = ARM

    def __init__(self):
        valves = Dict(valves=Tuple([MultiBinary(2), MultiBinary(3)]))
        masks = Dict(gear=MultiBinary(3), tool=valves)
        self.observation_space = Dict(action_mask=masks, speed=SPACES["flat"])

    def reset(self, *, seed=None, options=None):
        self.actions = []
        return self._observe(), {}

    def step(self, action):
        assert ARM.contains(action) and action["tool"]["valves"][1] != -1
        assert action["gear"] != len(self.actions) % 3 + 1
        self.actions.append(action)
        return self._observe(), 1.0, False, False, {}

    def _observe(self):
        step = len(self.actions)
        valves = np.int8([1, 1]), np.int8([0, 1, 1])
        masks = {"gear": np.int8(np.arange(3) != step % 3), "tool": {"valves": valves}}
        return {"action_mask": masks, "speed": np.float32([np.sin(step), np.cos(step)])}


class Ecu:
    """An on-device target around a Counter. `tamper` may change a recording's fields."""

    dt = 0.1

    def __init__(self, layout="flat", tamper=None):
        self.plant = Counter(layout)
        self.observation_space = self.plant.observation_space
        self.action_space = self.plant.action_space
        self.tamper = tamper or (lambda fields: None)
        self.calls, self.requests = self.plant.calls, []
        self.safe_state = self.plant.safe_state

    def set_limits(self, limits):
        self.calls.append("set_limits")
        self.limits = limits
        return limits

    def run_episode(self, request):
        self.requests.append(request)
        observations, rewards = [_copy(self.plant.reset(seed=request.seed)[0])], []
        self.plant.actions.clear()
        while len(rewards) < request.max_steps and not request.should_stop():
            observation, reward, *_ = self.plant.step(request.act(observations[-1]))
            observations.append(_copy(observation))
            rewards.append(reward)
            if self.plant.count > self.limits.observation_high.min():
                break
        fields = {"observations": observations, "actions": self.plant.actions, "rewards": rewards}
        self.tamper(fields)
        return lexci.Recording(**fields)


def _copy(observation):
    if isinstance(observation, dict):
        return {name: values.copy() for name, values in observation.items()}
    return observation.copy()


def make_policy(spec, version=0, seed=0):
    """A small random network whose action changes with every input."""
    rng, size = np.random.default_rng(seed), spec.input_size

    def layer(outputs, inputs, activation):
        weight = rng.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)
        return Dense(weight, rng.normal(0, 0.1, outputs).astype(np.float32), activation)

    actions = spec.action.size * (spec.loop.delay + bool(spec.loop.max_change))
    scale = np.array([5.0] * (size - actions) + [HIGH] * actions)
    return Policy(
        spec=spec,
        version=version,
        input_mean=np.zeros(size),
        input_scale=scale,
        input_clip=10.0,
        trunk=(layer(8, size, "tanh"),),
        heads={
            name: layer(outputs, 8, "tanh")
            for name, outputs in ((MEAN, len(spec.continuous)), (LOGITS, spec.choices))
            if outputs
        },
    )


def make_job(slot=0, kind="training", **fields):
    return Job(**{"key": JobKey(kind, 0, slot), "seed": slot, **fields})


class Rig:
    """The control side in the test's own thread, with the test as its link side."""

    def __init__(self, target, hardware=False, hook=None, steps=10, **sections):
        plugged.update(target=target, hook=hook)
        sections["target"] = {
            "factory": f"{HERE}:target",
            "simulator": not hardware,
            "max_episode_steps": steps,
            **sections.pop("options", {}),
        }
        if hook is not None:
            sections["safety"] = {**sections.get("safety", {}), "hook": f"{HERE}:hook"}
        self.config, self.target, self.hardware = load_config(sections), target, hardware
        self.spec = describe_target(self.config, target)
        self.policy = make_policy(self.spec)
        self.events = []
        self.port = Port(self._hear)

    def run(self, *jobs):
        """Give a job whenever one is wanted, then close. Returns the recorded episodes."""
        self._commands = [Assignment(j, self.policy) if isinstance(j, Job) else j for j in jobs]
        run_control(self.config, self.hardware, self.port)
        assert isinstance(self.events[-1], messages.Closed)
        return [upload.episode for upload in self.uploads]

    def sent(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def uploads(self):
        return [event.upload for event in self.sent(messages.Recorded)]

    @property
    def fault(self):
        return next(iter(self.sent(messages.Fault)), None)

    def _hear(self, event):
        self.events.append(event)
        if isinstance(event, messages.WantsJob) and self._commands:
            self.port.deliver(self._commands.pop(0))
        elif event == messages.Doing("waiting") and not self._commands:
            self.port.deliver(messages.Halt(close=True))

"""Mock hardware. It logs each call in events.txt, and misbehaves as plan.json says.

A plan maps a call (`reset`), or its nth in a process (`step 3`), to one of MISHAPS. Each happens
once, unless `always` follows its name. Both files lie in the current folder.
"""

import collections
import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict


def _raise():
    raise RuntimeError("the inverter has tripped")


def _wait_at_the_gate():
    while not Path("gate-open").exists():
        time.sleep(0.01)


def _sleep_in_a_driver():
    """A system call that a signal would cut short, as it may in any C library."""
    while not Path("gate-open").exists():
        if ctypes.CDLL(None).usleep(200_000):
            raise RuntimeError("a system call was interrupted")


def _start_a_helper():
    _log("helper", subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)


def _hang_with_the_gil():
    if sys.platform == "win32":
        ctypes.PyDLL("kernel32").Sleep(600_000)
    ctypes.PyDLL(None).sleep(600)


def _hang_behind_the_gate():
    _wait_at_the_gate()
    _hang_with_the_gil()


def _crash():
    os.kill(os.getpid(), getattr(signal, "SIGKILL", 9))


def _crash_behind_the_gate():
    _wait_at_the_gate()
    _crash()


MISHAPS = {
    "raise": _raise,
    "hang": lambda: time.sleep(600),
    "hang_with_the_gil": _hang_with_the_gil,
    "gate_then_hang": _hang_behind_the_gate,
    "crash": _crash,
    "gate_then_crash": _crash_behind_the_gate,
    "gate": _wait_at_the_gate,
    "driver_gate": _sleep_in_a_driver,
    "slow": lambda: time.sleep(0.3),
    "print": lambda: print("parking", flush=True),
    "helper": _start_a_helper,
    "nan": lambda: np.nan,
}


class Bench(gymnasium.Env):
    """The observation counts the steps of the episode."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float32)
    action_space = Box(10.0, 20.0, (1,), np.float32)

    def __init__(self):
        self._calls = collections.Counter()
        self._plan = json.loads(Path("plan.json").read_text())
        self._call("open", os.getpid())

    def reset(self, *, seed=None, options=None):
        self._call("reset")
        self._count = 0
        return self._observe(0), {}

    def step(self, action):
        reading = self._call("step", float(action[0]))
        self._count += 1
        return self._observe(reading or self._count), -1.0, False, False, {}

    def safe_state(self):
        self._call("safe_state")
        _log("safe")

    def close(self):
        self._call("close")
        Path("control-modules.json").write_text(json.dumps(list(sys.modules)))

    def _observe(self, value):
        return np.array([value], np.float32)

    def _call(self, name, detail=""):
        self._calls[name] += 1
        _log(name, detail)
        for key in (name, f"{name} {self._calls[name]}"):
            mishap, _, always = self._plan.get(key, "").partition(" ")
            if mishap and (always or not Path(f"had {key}").exists()):
                Path(f"had {key}").touch()
                return MISHAPS[mishap]()
        return None


class SlowBench(Bench):
    dt = 1000.0


class GoalBench(Bench):
    observation_space = Dict(
        dict.fromkeys(("achieved_goal", "desired_goal"), Bench.observation_space)
    )

    def compute_reward(self, achieved_goal, desired_goal, info):
        self._call("compute_reward")
        return 0.0 if achieved_goal == desired_goal else -1.0

    def _observe(self, value):
        return {"achieved_goal": super()._observe(value), "desired_goal": super()._observe(99)}


def without_safe_state():
    bench = Bench()
    bench.safe_state = None
    return bench


def doubled_rewards(episode):
    episode.rewards[:] *= 2
    Path("link-modules.json").write_text(json.dumps(list(sys.modules)))
    return episode


def broken_step(episode):
    sys.exit("no calibration")


def _log(name, detail=""):
    with open("events.txt", "a") as file:
        file.write(f"{name} {detail}\n")

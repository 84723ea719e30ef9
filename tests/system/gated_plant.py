"""A quick simulator that a test can hold back through files, and that keeps its own count."""

import time
from pathlib import Path

import gymnasium
import numpy as np


class Gate:
    def __init__(self, folder):
        self._folder = Path(folder)

    def allow(self, episodes):
        """No episode begins after so many have. None: no limit."""
        draft = self._folder / "allowed.tmp"
        draft.write_text(str(10**9 if episodes is None else episodes))
        draft.replace(self._folder / "allowed")

    def prolong(self, prolonged):
        """While this is on, episodes do not come to their end."""
        path = self._folder / "prolong"
        path.touch() if prolonged else path.unlink()

    @property
    def closed(self):
        path = self._folder / "allowed"
        return path.exists() and self.count("begun") >= int(path.read_text())

    @property
    def prolonging(self):
        return (self._folder / "prolong").exists()

    def note(self, event):
        with (self._folder / event).open("a") as file:
            file.write(".")

    def count(self, event):
        """Of episodes that were `begun`, `prolonged` or `ended`."""
        path = self._folder / event
        return path.stat().st_size if path.exists() else 0


class Plant(gymnasium.Env):
    """Episodes last 5 to 14 steps, by their seed."""

    def __init__(self, folder, high=1.0, reset_seconds=0.0):
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = gymnasium.spaces.Box(-1.0, high, (1,), np.float32)
        self._gate, self._reset_seconds = Gate(folder), reset_seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        time.sleep(self._reset_seconds)
        while self._gate.closed:
            time.sleep(0.01)
        self._gate.note("begun")
        self._left = self.np_random.integers(5, 15)
        self._position = self.np_random.normal(size=1)
        return self._position, {}

    def safe_state(self):
        """So that it can stand in for hardware."""

    def step(self, action):
        self._position = 0.9 * self._position + 0.2 * action
        self._left -= 1
        ended = self._left <= 0 and not self._gate.prolonging
        if ended or self._left == 0:
            self._gate.note("ended" if ended else "prolonged")
        if self._left < 0:
            time.sleep(0.01)
        return self._position, -abs(float(self._position[0])), False, bool(ended), {}


def experiment(lab, name="experiment.yaml", **sections):
    """A small config for the plant, whose gate is the lab's folder."""
    is_endless = sections.get("stop") == {"steps": None}  # and must not keep a core busy
    defaults = {
        "target": {
            "factory": f"{__file__}:Plant",
            "kwargs": {"folder": str(lab.folder), "reset_seconds": 0.05 * is_endless},
            "simulator": True,
            "max_episode_steps": 100_000,
        },
        "algorithm": {"hidden": [8], "batch_size": 8},
        "exploration": {"warmup_steps": 30},
        "training": {"steps_per_cycle": 40, "updates_per_step": 0.3},
        "validation": {"every_steps": 120, "episodes": 2},
        "stop": {"steps": 400},
        "link": {"listen": "127.0.0.1:0"},
    }
    return lab.config(name, **{**defaults, **sections})

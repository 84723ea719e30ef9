"""Users' simulators that wait where a test wants them."""

import json

from lexci.storage.files import write_atomically
from tests.processes import wait_until

# Each step's reward is its level. The first run waits in its second episode for the file "go on".
LEVELS = """
import time
from pathlib import Path
import gymnasium, numpy as np

class Plant(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, level):
        self.level, self.steps = float(level), 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        while self.steps == 12 and not Path("go on").exists():
            Path("held").touch()
            time.sleep(0.05)
        return np.zeros(1, np.float32), self.level, False, False, {}
"""
SHORT = {
    "training": {"steps_per_cycle": 5},
    "exploration": {"warmup_steps": 0},
    "validation": {"every_steps": 5, "episodes": 1},
    "stop": {"steps": 10},
}

# It needs the modules beside it and a data file, and keeps a ledger of the episodes that it ends.
# While that has as many entries as the file "allowed" says, each minion waits in mid-episode.
PLANT = """
import json, os, secrets, sys, time
from pathlib import Path
from gymnasium.envs.classic_control import PendulumEnv
from lengths import STEPS

class Plant(PendulumEnv):
    def __init__(self, folder, g=10.0):
        super().__init__(g=g)
        self.folder, self.l = Path(folder), float(Path("data/length.txt").read_text())

    def reset(self, *, seed=None, options=None):
        self.token, self.steps, self.options = secrets.randbits(52), 0, options
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        ledger = self.folder / "ledger"
        while self.steps == STEPS // 2:
            allowed = (self.folder / "allowed").read_text()
            if ledger.read_text().count("\\n") < float(allowed):
                break
            (self.folder / f"held-{allowed}-{os.getpid()}").touch()
            time.sleep(0.05)
        if self.steps == STEPS:
            entry = dict(token=self.token, file=__file__, g=self.g, options=self.options)
            entry.update(home=os.environ["HOME"], loaded=[*{"ray", "torch"} & set(sys.modules)])
            with ledger.open("a") as file:
                file.write(json.dumps(entry) + "\\n")
        return *super().step(action)[:4], {"token": float(self.token)}
"""


def allow(lab, episodes):
    write_atomically(lab.folder / "allowed", str(episodes).encode(), sync=False)


def experiment(lab, fleet, **sections):
    allow(lab, 0)
    (lab.folder / "ledger").touch()
    (lab.folder / "plant.py").write_text(PLANT)
    (lab.folder / "lengths.py").write_text("from tables.episode import STEPS\n")
    (lab.folder / "tables").mkdir()
    (lab.folder / "tables/episode.py").write_text("STEPS = 200\n")
    (lab.folder / "data").mkdir()
    (lab.folder / "data/length.txt").write_text("1.0")
    target = {"factory": "./plant.py:Plant", "kwargs": {"folder": str(lab.folder)}}
    target |= {"simulator": True, "max_episode_steps": 200}
    lab.config(target=target, fleet={"backend": "ray", "files": "data", **fleet}, **sections)
    return "lexci-master", "experiment.yaml", "--run-dir", "run"


def ledger(lab):
    return [json.loads(line) for line in (lab.folder / "ledger").read_text().split("\n")[:-1]]


def token(episode):
    return int(episode.aux["token"][-1])


def wait_for_holds(lab, master, count):
    """Until so many minions have come to wait in the middle of an episode."""
    marks = f"held-{(lab.folder / 'allowed').read_text()}-*"
    wait_until(lambda: len(list(lab.folder.glob(marks))) == count or master.poll() is not None)
    assert master.poll() is None, master.output

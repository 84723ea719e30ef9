"""lexci sweep on a real Ray, always within a network namespace that has only loopback."""

import json
import os
import signal
from pathlib import Path

import psutil

import lexci
from lexci.config.loader import load_config
from tests.fleet.tracing import assert_only_loopback, traced_into
from tests.processes import read_csv, read_summary, wait_until
from tests.system.scripted_master import MOCK

# Each step's reward is its level. The first run waits in its second episode for the file "go on".
PLANT = """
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


def test_a_killed_sweep_leaves_nothing_running_and_is_resumed_on_a_cluster(
    lab, namespace, cluster, marked
):
    (lab.folder / "plant.py").write_text(PLANT)
    target = {"factory": "./plant.py:Plant", "simulator": True, "max_episode_steps": 5}
    sweep = {"space": {"target.kwargs.level": {"grid": [2, 3, 1, "high"]}}, "seeds": 2}
    sweep |= {"parallel": 1, "early_stopping": {"after_steps": 10}}
    lab.config(target=target, sweep=sweep, **SHORT)
    calls = lab.folder / "calls"
    traced = lab.start(
        "lexci", "sweep", "experiment.yaml", prefix=[*namespace, *traced_into(calls)]
    )
    wait_until(lambda: (lab.folder / "held").exists() or traced.poll() is not None)
    assert traced.poll() is None, traced.output
    (command,) = psutil.Process(traced.pid).children()
    (driver,) = command.children()
    temporary = Path(driver.cwd())
    command.kill()
    driver.kill()
    (lab.folder / "go on").touch()
    wait_until(lambda: not marked(), "all to end")
    assert_only_loopback(calls)
    assert not temporary.exists()
    (folder,) = lab.folder.glob("runs/*")
    begun = [episode.id for episode in lexci.load_episodes(folder / "point-001/seed-0")]
    assert len(begun) >= 2

    there = f"--set=sweep.address={cluster.address}"
    output = lab.run("lexci", "sweep", "experiment.yaml", "--resume", there, **cluster.options)
    wait_until(lambda: not marked(), "all to end")
    rows = read_csv(folder / "results.csv")
    assert [[*row.values()][1:6] for row in rows] == [
        ["2", "finished", "15", "0", "2"],
        ["1", "finished", "10", "0", "2"],
        ["3", "stopped early", "5", "", "1"],
        ["4", "failed", "", "", "0"],
    ]
    assert "could not convert string to float" in rows[3]["failure"]
    assert ["1", "2", "15", "0", "2", "3"] in [line.split() for line in output.splitlines()]
    best = load_config(folder / "best.yaml")
    assert (best.target.kwargs, best.sweep) == ({"level": 3}, None)
    assert best.target.factory == f"{lab.folder}/plant.py:Plant"
    resumed = [episode.id for episode in lexci.load_episodes(folder / "point-001/seed-0")]
    assert resumed[: len(begun)] == begun
    runs = sorted(file.parent for file in folder.glob("*/*/run.json"))
    assert [load_config(run / "config.yaml").seed for run in runs] == [0, 1, 0, 1, 0]
    assert {read_summary(run)["steps"] for run in runs} == {10}
    pickles = (b"\x80\x04", b"\x80\x05")
    assert not [p for p in folder.rglob("*") if p.is_file() and p.read_bytes().startswith(pickles)]


def test_ctrl_c_brings_a_swept_bench_to_its_safe_state(lab, namespace, marked):
    (lab.folder / "plan.json").write_text(json.dumps({"step 3": "gate"}))
    sweep = {"space": {"algorithm.gamma": {"grid": [0.8, 0.9]}}, "seeds": 1}
    lab.config(
        target={"factory": f"{MOCK}:Bench", "max_episode_steps": 10**6},
        safety={"step_timeout_seconds": 600},
        sweep=sweep,
        **SHORT | {"stop": {"steps": 10**6}},
    )
    flags = "--run-dir", "sweep", "--allow-hardware", "--arm"
    command = lab.start("lexci", "sweep", "experiment.yaml", *flags, prefix=namespace)
    wait_until(lambda: (lab.folder / "had step 3").exists() or command.poll() is not None)
    os.kill(command.pid, signal.SIGINT)
    command.wait_for("stopping the runs")
    (lab.folder / "gate-open").touch()
    assert "sweep sweep --resume --allow-hardware" in command.expect(130)
    events = [line.split()[0] for line in (lab.folder / "events.txt").read_text().splitlines()]
    assert events.count("open") == 1 and events[-2:] == ["safe", "close"]
    episodes = lexci.load_episodes(lab.folder / "sweep/point-001/seed-0")
    assert sum(map(len, episodes)) == events.count("step")
    wait_until(lambda: not marked(), "all to end")

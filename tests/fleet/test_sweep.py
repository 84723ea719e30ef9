"""lexci sweep on a real Ray, always within a network namespace that has only loopback."""

import json
import os
import signal

import lexci
from tests.fleet.plants import SHORT
from tests.processes import wait_until
from tests.system.scripted_master import MOCK


def test_ctrl_c_brings_a_swept_bench_to_its_safe_state(lab, namespace, marked):
    (lab.folder / "plan.json").write_text(json.dumps({"step": "slow always"}))
    sweep = {"space": {"algorithm.gamma": {"grid": [0.8, 0.9]}}, "seeds": 1}
    lab.config(
        target={"factory": f"{MOCK}:Bench", "max_episode_steps": 10**6},
        safety={"step_timeout_seconds": 600},
        sweep=sweep,
        **SHORT | {"stop": {"steps": 10**6}},
    )
    flags = "--run-dir", "sweep", "--allow-hardware", "--arm"
    command = lab.start("lexci", "sweep", "experiment.yaml", *flags, prefix=namespace)
    wait_until(lambda: (lab.folder / "had step").exists() or command.poll() is not None)
    os.kill(command.pid, signal.SIGINT)
    assert "sweep sweep --resume --allow-hardware" in command.expect(130)
    events = [line.split()[0] for line in (lab.folder / "events.txt").read_text().splitlines()]
    assert events.count("open") == 1 and events[-2:] == ["safe", "close"]
    episodes = lexci.load_episodes(lab.folder / "sweep/point-001/seed-0")
    assert sum(map(len, episodes)) == events.count("step")
    wait_until(lambda: not marked(), "all to end")

"""A baseline, from the command line."""

import pytest
import yaml

from benchmarks.plants.tracking import PLANTS
from tests.processes import read_summary

VALVE = {
    "target": {
        "gymnasium": "lexci/Valve-v0",
        "observation_names": ["flow [l/min]", "setpoint [l/min]"],
        "action_names": ["valve [%]"],
    },
    "task": {"track": {"flow": {"reference": "setpoint", "tolerance": 1}}},
    "algorithm": {"name": "ddpg"},
    "exploration": {"warmup_steps": 1080},
    "training": {"updates_per_step": 0},
    "validation": {"every_steps": 2000, "episodes": 5},
    "stop": {"steps": 1080},
    "link": {"listen": "127.0.0.1:0"},
}


def test_a_pid_tuned_on_a_bump_test_is_as_good_as_one_tuned_on_the_true_plant(lab):
    config, run = lab.config(**VALVE, baseline={"pid": "auto"}), lab.folder / "run"
    lines = lab.run("lexci-master", config, "--run-dir", run).splitlines()
    tuned = read_summary(run)["baseline"]
    ending = next(at for at, line in enumerate(lines) if line.startswith("Finished"))
    assert lines[ending - 1].startswith("The best policy does not beat the baseline PID")
    printed = yaml.safe_load("\n".join(lines[ending + 2 : ending + 5]))
    assert printed == {"baseline": {"pid": tuned["pid"]}}

    (true,) = PLANTS["valve"].pid.loops
    gains = {"kp": true.kp, "ki": true.ki, "kd": true.kd, "setpoint_weight": true.weight}
    config = lab.config(**VALVE, baseline={"pid": {"flow": gains}})
    assert "pid:" not in lab.run("lexci-master", config, "--run-dir", run, "--resume")
    stated = read_summary(run)["baseline"]
    assert stated["pid"] == {"flow": {"action": "valve", **gains}}
    assert stated["return"] != tuned["return"] == pytest.approx(stated["return"], rel=0.15)

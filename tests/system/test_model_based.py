"""`model_based` controls the starter's heater, together with each of a run's other features."""

import numpy as np
import pytest
import yaml

import lexci
from lexci.app.starter import write_starter
from minion_stubs.python.tracking import SimulatedHeater
from tests.processes import read_summary

QUICK = ["stop.steps=540", "training.updates_per_step=0.2"]
EXTRAS = """
import gymnasium
from bench import make

class Pi:
    def reset(self):
        self.integral = 45.0

    def __call__(self, observation, reference):
        self.integral += 0.04 * (error := reference[0] - observation[0])
        return [self.integral + error]

def in_a_tuple():
    plain = make()
    space = gymnasium.spaces.Tuple([plain.observation_space, gymnasium.spaces.Discrete(2)])
    return gymnasium.wrappers.TransformObservation(plain, lambda each: (each, 0), space)

def charge(signals):
    return -0.002 * signals["heater"]
"""
CASES = {
    "stream, a tuple and a reward": [
        "training.schedule=stream",
        "target.factory=./extras.py:in_a_tuple",
        "target.observation_names=[temperature, door]",
        "task.reward=./extras.py:charge",
    ],
    "given batches, a rate limit, a delay and keep": [
        "training.given_batch_epochs=1",
        "training.updates_per_step=0",
        "safety.action_rate=100",
        "realtime.action_delay=1",
        "task.keep={temperature: [30, 62]}",
    ],
}


def train(lab, settings, *flags):
    changes = [f"--set={each}" for each in [*QUICK, *settings, "link.listen=127.0.0.1:0"]]
    lab.run("lexci-master", "experiment.yaml", "--run-dir", "run", *changes, *flags)
    return lab.folder / "run"


def assert_controls(run):
    """The best policy is within the tolerance in the last 2 s before the reference steps."""
    best, errors = lexci.load_policy(run).version, []
    for episode in lexci.load_episodes(run):
        if (episode.kind, episode.policy_version) != ("validation", best):
            continue
        observed, reference = episode.observations, episode.aux["temperature.reference"].ravel()
        error = (observed["0"] if isinstance(observed, dict) else observed)[1:, 0] - reference
        errors += [error[end - 10 : end] for end in np.flatnonzero(np.diff(reference))]
    assert len(errors) >= 6 and np.median(np.abs(errors)) < 0.5


@pytest.fixture
def heater(lab):
    write_starter(lab.folder, "tracking")
    (lab.folder / "extras.py").write_text(EXTRAS)
    return lab


@pytest.mark.parametrize("case", CASES)
def test_the_loop_settles_within_its_tolerance(heater, case):
    assert_controls(train(heater, CASES[case]))


def test_a_resumed_run_corrects_a_slow_pi(heater):
    residual = "target.residual={controller: ./extras.py:Pi, max_correction: 30}"
    train(heater, [residual, "baseline.pid=null", "stop.steps=360"])
    run = train(heater, [residual, "baseline.pid=null"], "--resume")
    assert read_summary(run)["steps"] == 540
    assert_controls(run)


def test_a_policy_from_nothing_but_a_pids_log_starts_a_run_on_the_bench(heater):
    rng, integral, rows = np.random.default_rng(0), 45.0, ["temperature,setpoint,heater"]
    plant = SimulatedHeater(rng)
    for setpoint in rng.uniform(38, 56, 12).repeat(60):
        error = setpoint - (temperature := plant.measure())
        plant.advance(power := np.clip(integral + 2.5 * error, 0, 100), 0.2)
        integral += 0.14 * error
        rows.append(f"{temperature},{setpoint},{power}")
    (heater.folder / "pid.csv").write_text("\n".join(rows))
    columns = {"observations": ["temperature", "setpoint"], "actions": {"heater": [0, 100]}}
    references = {"temperature": "setpoint"}
    heater.config("map.yaml", **columns, references=references, reward_from_task=True, period=0.2)
    heater.run("lexci", "import", "pid.csv", "--out", "data", "--map", "map.yaml")

    stated = yaml.safe_load((heater.folder / "experiment.yaml").read_text())
    offline = {"training": {"schedule": "offline"}, "stop": {"updates": 100}}
    offline |= {"task": stated["task"], "safety": stated["safety"]}
    config = heater.config("offline.yaml", **offline, recordings={"prefill": "data"})
    heater.run("lexci-master", config, "--run-dir", "offline", "--listen", "127.0.0.1:0")
    assert_controls(train(heater, ["init_from=offline", "stop.steps=180"]))

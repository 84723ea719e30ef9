import json

import numpy as np
import pytest

import lexci
from tests.processes import read_csv, read_summary, wait_until
from tests.system.gated_plant import Gate, experiment
from tests.system.watching import training_episodes


def test_a_fleet_of_vector_minions_learns_with_the_values_of_each(lab):
    randomize = '--set=fleet.randomize={"parameters.y_init": {"grid": [0.0, 1.0]}}'
    place = ("--run-dir", "run", "--listen", "127.0.0.1:0")
    changes = ("--minions", 2, "--set", "target.copies=16", "--set", "stop.validation_return=-700")
    lab.run("lexci-master", "pendulum_vector", *place, *changes, randomize)
    run_dir = lab.folder / "run"
    summary = read_summary(run_dir)
    assert (summary["stop_reason"], summary["unused_steps"]) == ("validation_return", 0)
    steps = [int(row["steps"]) for row in read_csv(run_dir / "log.csv")]
    assert set(np.diff([0, *steps])) == {6400}
    starts = {(e.minion, bool(e.observations[0, 2])) for e in training_episodes(run_dir)}
    assert starts and starts <= {("local-1", False), ("local-2", True)}
    scored = json.loads(lab.run("lexci", "eval", run_dir, "--json"))
    assert scored["return_mean"] == pytest.approx(summary["best_validation_return"])


def test_a_stop_stores_the_running_episode_of_every_copy(lab):
    config = experiment(lab, training={"schedule": "stream"}, stop={"steps": None}, validation=None)
    gate = Gate(lab.folder)
    gate.prolong(True)
    master = lab.start("lexci-master", config, "--run-dir", "run", "--set", "target.copies=12")
    wait_until(lambda: gate.count("prolonged") == 12 or master.poll() is not None)
    lab.run("lexci", "stop", "run")
    master.expect(0)
    episodes = lexci.load_episodes(lab.folder / "run")
    assert [episode.cause for episode in episodes] == ["stop"] * gate.count("begun")
    (steps,) = {len(episode) for episode in episodes}
    assert read_summary(lab.folder / "run")["steps"] == 12 * steps >= 12 * 5
    assert not list((lab.folder / "run").glob("minions/*/*/*.episodes"))

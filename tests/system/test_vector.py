import json

import gymnasium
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


def test_copies_get_a_new_policy_between_the_fragments_of_their_episodes(tmp_path):
    config = {
        "target": {"gymnasium": "Pendulum-v1", "copies": 3, "max_episode_steps": 60},
        "training": {"fragment_steps": 20, "steps_per_cycle": 60, "updates_per_step": 0.1},
        "exploration": {"warmup_steps": 0},
        "stop": {"steps": 360},
        "validation": None,
    }
    lexci.train(config, tmp_path / "run")
    summary, episodes = read_summary(tmp_path / "run"), training_episodes(tmp_path / "run")
    assert (summary["steps"], summary["unused_steps"]) == (360, 0)
    # An episode spans cycles, or else each would have the 20 steps that a cycle gives a copy.
    assert sum(len(episode) == 60 for episode in episodes) >= 4
    plant = gymnasium.make("Pendulum-v1").unwrapped
    for episode in episodes:
        cos, sin, speed = episode.observations[0]
        plant.state = np.array([np.arctan2(sin, cos), speed])
        seen = [plant.step(action)[0] for action in episode.actions]
        np.testing.assert_allclose(episode.observations[1:], seen, atol=0.02)

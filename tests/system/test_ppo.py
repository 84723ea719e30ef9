import pytest

import lexci
from tests.processes import ROOT, read_csv, read_summary

PLACE = ("--listen", "127.0.0.1:0", "--run-dir")
NETWORKS = """
from torch import nn

def normed(inputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.LayerNorm(8))
"""


def test_cartpole_is_solved_and_scored_and_another_run_starts_from_there(lab):
    lab.run("lexci-master", "cartpole", *PLACE, "first")
    first = read_summary(lab.folder / "first")
    assert first["stop_reason"] == "validation_return"
    formats = (ROOT / "docs" / "formats.md").read_text("utf-8")
    assert all(f"`{name}`" in formats for name in read_csv(lab.folder / "first" / "log.csv")[0])
    assert "500" in lab.run("lexci", "eval", "first", "--episodes", 3)

    output = lab.run("lexci-master", "cartpole", *PLACE, "second", "--set", "init_from=first")
    assert "the policy and the critics" in output
    second = read_summary(lab.folder / "second")
    assert (second["steps"], second["best_validation_return"]) == (
        0,
        first["best_validation_return"],
    )


def test_a_camera_run_resumes_to_the_policy_of_an_unbroken_one(tmp_path):
    changes = {"link.listen": "127.0.0.1:0", "validation": None, "stop": {"cycles": 2}}
    changes |= {"training.steps_per_cycle": 100, "training.given_batch_epochs": 2}
    lexci.train("catch", tmp_path / "a", overrides=changes)
    lexci.train("catch", tmp_path / "b", overrides=changes | {"stop": {"cycles": 1}})
    lexci.train("catch", tmp_path / "b", overrides=changes, resume=True)
    images = lexci.load_episodes(tmp_path / "b")[-1].observations["image"]
    seen = {"image": images[3], "action_mask": [1, 1, 1]}
    (priors, value), again = (lexci.load_policy(tmp_path / n).priors_and_value(seen) for n in "ab")
    assert (priors.tolist(), value) == (again[0].tolist(), again[1]) and priors[0] != priors[1]
    assert images.dtype == "uint8"


def test_check_tries_a_users_critic_and_names_a_layer_that_no_minion_runs(lab):
    (lab.folder / "nets.py").write_text(NETWORKS)
    assert "20 transitions" in lab.run(
        "lexci", "check", "catch", "--set=algorithm={name: ppo, critic: ./nets.py:normed}"
    )
    output = lab.run("lexci-master", "cartpole", "--set=algorithm.trunk=./nets.py:normed", status=2)
    assert "algorithm.trunk has the layer LayerNorm, which neither a minion nor an" in output
    assert not (lab.folder / "runs").exists()


@pytest.mark.parametrize("gaussian", ["clipped", "tanh"])
def test_the_minions_likelihoods_are_the_learners_behind_a_controller_and_a_delay(lab, gaussian):
    (lab.folder / "base.py").write_text(
        "def brake(observation):\n    return [-observation[2] / 8]\n"
    )
    residual = {"controller": "./base.py:brake", "max_correction": 0.5}
    config = lab.config(
        target={"gymnasium": "Pendulum-v1", "residual": residual},
        safety={"action_rate": 5, "rest_action": 0},
        realtime={"action_delay": 1, "observation_history": 2},
        algorithm={
            "name": "ppo",
            "gaussian": gaussian,
            "batch_size": 1000,
            "scale_observations": False,
            "actor_learning_rate": 0.02,
        },
        training={"steps_per_cycle": 100, "fragment_steps": 50, "given_batch_epochs": 1},
        validation=None,
        stop={"cycles": 4},
        link={"listen": "127.0.0.1:0"},
    )
    lexci.train(config, lab.folder / "run")
    rows = read_csv(lab.folder / "run" / "log.csv")  # each has one update, measured before its step
    assert max(abs(float(row["kl"])) for row in rows) < 1e-6
    assert len({row["entropy"] for row in rows}) == 4

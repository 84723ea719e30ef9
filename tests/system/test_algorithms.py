import shutil

import pytest

import lexci
from tests.fixtures.samples import make_spec
from tests.processes import read_csv, read_summary
from tests.system.watching import weights

LOCAL = {"link.listen": "127.0.0.1:0"}


@pytest.mark.parametrize("name", ["td3", "sac"])
def test_it_solves_a_sparse_task_with_her_n_steps_and_priorities(name, tmp_path):
    changes = {"algorithm.name": name, "postprocess.n_step": 2, "replay.prioritized": True}
    changes |= {"training.updates_per_step": 2, "stop.validation_success_rate": 0.8}
    summary = lexci.train("point_goal", tmp_path, overrides=LOCAL | changes)
    assert summary["stop_reason"] == "validation_success_rate"
    assert bool(read_csv(tmp_path / "log.csv")[-1]["temperature"]) == (name == "sac")


def test_the_efficient_preset_swings_up_and_another_run_starts_from_there(lab):
    place = ("--listen", "127.0.0.1:0", "--run-dir")
    assert "fused update" in lab.run("lexci-master", "pendulum_efficient", *place, "first")
    first = read_summary(lab.folder / "first")
    assert first["stop_reason"] == "validation_return"

    second = ("lexci-master", "pendulum_efficient", *place, "second", "--set", "init_from=first")
    assert "the policy and the critics" in lab.run(*second)
    summary = read_summary(lab.folder / "second")
    assert (summary["steps"], summary["stop_reason"]) == (0, "validation_return")
    assert summary["best_validation_return"] == first["best_validation_return"]
    assert weights(lab.folder / "second") == weights(lab.folder / "first")

    assert "episode: " in lab.run("lexci", "check", "pendulum_efficient", "--set=init_from=first")
    assert "init_from is None, but the run" in lab.run(*second[:-2], "--resume", status=2)

    # It resumes without its source, and on the other update.
    shutil.rmtree(lab.folder / "first")
    changes = ["stop={steps: 200}", "algorithm.fused=false", "training.updates_per_step=0.1"]
    output = lab.run(*second, "--resume", *(f"--set={change}" for change in changes))
    assert "torch update" in output
    assert read_summary(lab.folder / "second")["steps"] == 200


@pytest.mark.parametrize(
    ("source", "problem"),
    [("nowhere", "does not exist"), ("other.lexci", "its observation has 1 values, not 3")],
)
def test_a_start_that_cannot_be_used_is_refused_before_anything_is_written(lab, source, problem):
    lexci.save_policy(lexci.DDPG(make_spec()).policy(), lab.folder / "other.lexci")
    arguments = ("pendulum", "--listen", "127.0.0.1:0", "--set", f"init_from={source}")
    assert problem in lab.run("lexci-master", *arguments, status=2)
    assert not (lab.folder / "runs").exists()


def test_parameter_noise_gets_the_car_up_the_mountain(tmp_path):
    assert lexci.train("mountain_car", tmp_path, overrides=LOCAL)["best_validation_return"] >= 90


def test_a_noisy_ensemble_repeats_with_more_minions_and_a_resume_and_exports_its_members(lab):
    small = {
        "target.max_episode_steps": 20,
        "exploration": {"kind": "parameter", "warmup_steps": 30},
        "training.steps_per_cycle": 60,
        "validation": {"every_steps": 120, "episodes": 3},
    }
    one, two = lab.folder / "one", lab.folder / "two"
    for folder, minions, steps in ((one, 1, 240), (two, 2, 120), (two, 1, 240)):
        changes = LOCAL | small | {"fleet.minions": minions, "stop": {"steps": steps}}
        lexci.train("pendulum_ensemble", folder, overrides=changes, resume=folder.exists())
    assert weights(one) == weights(two)
    sigmas = [[row["weight_sigma"] for row in read_csv(run / "log.csv")] for run in (one, two)]
    assert sigmas[0] == sigmas[1] and len(set(sigmas[0])) > 1
    lab.run("lexci", "export", one, "--format", "csv", "--out", "steps.csv")
    members = {(row["episode"], row["member"]) for row in read_csv(lab.folder / "steps.csv")}
    assert members == {(e.id, str(e.members[0])) for e in lexci.load_episodes(one)}
    assert len({member for _, member in members}) == 3


def test_check_tries_sacs_own_noise(lab):
    lab.run("lexci", "check", "pendulum_efficient", "--set=exploration.warmup_steps=0")


def test_a_run_with_mixed_actions_resumes_and_gives_a_policy_for_its_target(tmp_path):
    changes = LOCAL | {"algorithm": {"hidden": [8]}, "exploration.warmup_steps": 60}
    changes |= {"training.steps_per_cycle": 40, "validation": None, "postprocess.n_step": 2}
    for steps in (80, 160):
        overrides = changes | {"stop.steps": steps}
        summary = lexci.train("gearbox", tmp_path, overrides=overrides, resume=steps > 80)
    assert (summary["steps"], summary["stop_reason"]) == (160, "steps")
    action = lexci.load_policy(tmp_path).act({"action_mask": [0, 0, 1], "speeds": [25, 30]})
    assert action["gear"] == 3 and action["pedal"].shape == (1,)

"""Whole runs whose task, sensors or limits change."""

import logging
import shutil

import numpy as np
import pytest

import lexci
from lexci.app.exporting import export_episodes, export_policy
from lexci.app.identifying import identify_plant
from lexci.app.importing import import_episodes
from lexci.app.learners import check_learner
from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.core.job import Job, JobKey, Upload
from lexci.master.baseline import standby_policy
from lexci.master.persistence.run_folder import RunFolder, read_run_file
from lexci.master.persistence.stored_steps import StoredSteps
from lexci.report.survey import Survey
from lexci.storage.episodes import stored_revisions, stored_uploads
from lexci.storage.spool_files import add_entry
from lexci.targets.describing import describe_target
from tests.processes import ROOT, read_csv
from tests.system.sensed_tank import Tank

OLD, NEW = ["level", "setpoint"], ["heat", "setpoint", "level"]
STEPS = 40
FACTORY = f"{Tank.__module__}:Tank"


def config_of(signals, steps, tolerance=1.0, **sections):
    target = {"factory": FACTORY, "kwargs": {"signals": signals}, "simulator": True}
    return {
        "target": target | {"observation_names": signals, "max_episode_steps": STEPS},
        "task": {"track": {"level": {"reference": "setpoint", "tolerance": tolerance}}},
        "training": {"steps_per_cycle": 2 * STEPS},
        "validation": {"episodes": 1, "every_steps": 1000},
        "stop": {"steps": steps},
    } | sections


def actions(policy):
    names, values = policy.spec.observations[0].labels, {"setpoint": 5, "heat": 310}
    levels = np.linspace(4.6, 5.2, 12)
    return np.ravel([policy.act([values.get(name, level) for name in names]) for level in levels])


def spec_with(signals):
    return describe_target(load_config(config_of(signals, 1, task={})), Tank(signals))


def latest(run):
    return lexci.load_policy(run / "policies/latest.lexci")


@pytest.fixture(autouse=True)
def _console(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "lexci")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=":")
        lexci.train(config_of(OLD, 160), run := tmp_path_factory.mktemp("change") / "run")
    return run


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_a_run_takes_a_sensor_and_then_another_task_and_every_tool_still_reads_it(run, caplog):
    log, before = (run / "episodes/log.episodes").read_bytes(), actions(lexci.load_policy(run))
    lexci.train(config_of(NEW, 160), run, resume=True)
    assert "the observation has gained heat" in caplog.text
    for policy in (latest(run), lexci.load_policy(run)):
        assert policy.spec.observations[0].labels == tuple(NEW)
        np.testing.assert_allclose(actions(policy), before, atol=1e-5)
    first, again = (float(row["return_mean"]) for row in read_csv(run / "validation.csv")[:2])
    assert again == pytest.approx(first, rel=1e-4)

    config = config_of(NEW, 240, tolerance=0.25)
    summary = lexci.train(config, run, resume=True)
    assert "160 stored steps serve, with rewards computed again" in caplog.text
    assert (summary["steps"], summary["scoring"]) == (240, 3)
    assert read_csv(run / "log.csv")[-1]["replay_size"] == "240"
    assert (run / "episodes/log.episodes").read_bytes().startswith(log)
    with RunFolder(run, loaded := load_config(config), resume=True) as folder:
        episode = StoredSteps(loaded, folder).logged(folder.episodes.offsets()[0]).episode
    errors, valve = np.diff(episode.observations[1:, 1:])[:, 0], episode.actions[:, 0]
    cost = np.abs(errors) / 0.25 + 12 * np.abs(np.diff(valve, prepend=valve[0])) / 10
    np.testing.assert_allclose(episode.rewards, -cost, rtol=1e-4, atol=1e-5)

    episodes = lexci.load_episodes(run)
    assert [each.observations.shape[1] for each in episodes if each.kind == "training"] == [
        2
    ] * 4 + [3] * 2
    assert export_policy(run, "blob", run.parent / "policy.blob").samples.recorded
    export_episodes(run, "csv", run.parent / "steps.csv")
    assert len(list(run.parent.glob("steps*.csv"))) == 3
    assert import_episodes([run], dataset := run.parent / "data")[0] == len(episodes)
    assert [e.total_reward for e in lexci.load_episodes(dataset)] == [
        e.total_reward for e in episodes
    ]
    assert lexci.ope(run, run, folds=2) and "left out 200 of" in caplog.text


@pytest.mark.parametrize("dies_in", ["migrate", "Run", "Lifecycle.conduct"])
def test_a_master_that_dies_during_the_change_leaves_a_run_that_resumes(run, monkeypatch, dies_in):
    def die(*_):
        raise KeyboardInterrupt

    before = actions(latest(run))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"lexci.app.training.{dies_in}", die)
        lexci.train(config_of(NEW, 160), run, resume=True)
    signals = OLD if dies_in == "Run" else NEW  # the user may as well go back
    assert lexci.train(config_of(signals, 160), run, resume=True)["steps"] == 160
    np.testing.assert_allclose(actions(latest(run)), before, atol=1e-5)


def test_a_spooled_episode_from_before_the_change_is_stored_as_it_was_and_trained_on(run):
    spec, upload = next(stored_uploads(run))
    episode = lexci.Episode(**vars(upload.episode) | {"id": "late"})
    job = Job(JobKey("training", 0, 9), 0, upload.job.policy_version)
    folder = run / f"minions/local-1/run-{read_run_file(run).id}"
    add_entry(folder, spec, Upload(episode, job, hardware=True))
    summary = lexci.train(config_of(NEW, 280, tolerance=0.5), run, resume=True)
    (late,) = (each for each in lexci.load_episodes(run) if each.id == "late")
    np.testing.assert_array_equal(late.rewards, episode.rewards)
    assert summary["unused_steps"] == 0
    assert int(read_csv(run / "log.csv")[-1]["replay_size"]) == summary["steps"] >= 280


def test_a_minion_that_still_has_the_old_task_is_refused(run, lab):
    old = lab.config(**config_of(OLD, 160))
    changes = ["--set", "task.smoothness=3", "--set", "training.updates_per_step=0.1"]
    master = lab.start("lexci-master", old, "--run-dir", run, "--resume", "--minions", 0, *changes)
    master.wait_for("listening on")
    join = ["--join", run / "join.json"]
    assert "the run's task has changed" in lab.run("lexci-minion", old, *join, status=2)
    lab.run("lexci-minion", old, *join, *changes)
    assert master.wait() == 0 and "rewards computed again" in master.output


def test_a_change_that_no_policy_can_follow_is_refused_and_leaves_the_log_alone(run):
    delayed = config_of(OLD, 200, realtime={"action_delay": 1}, safety={"rest_action": 5})
    with pytest.raises(UsageError, match="an action delay of 0, and the target 1; start a new run"):
        lexci.train(delayed, run, resume=True)
    assert len(stored_revisions(run)) == 1


def test_a_new_run_starts_from_the_policy_and_the_steps_without_a_warm_up(run, tmp_path):
    earlier = {"init_from": str(run), "recordings": {"prefill": str(run)}}
    config = config_of(NEW, 80, safety={"action_high": 9}, **earlier)
    summary = lexci.train(config, new := tmp_path / "new")
    assert summary["recorded_steps"] == 160
    (first, *_), (_, *trained) = lexci.load_episodes(run), lexci.load_episodes(new)
    assert np.mean([each.total_reward for each in trained]) > first.total_reward / 2


def test_a_run_without_names_takes_a_sensor_once_a_resume_has_named_the_others(tmp_path, caplog):
    own = {"task": {}, "algorithm": {"hidden": [4]}}
    unnamed, run = config_of(OLD, 40, **own), tmp_path / "run"
    del unnamed["target"]["observation_names"]
    lexci.train(unnamed, run)
    with pytest.raises(UsageError, match=r"only signals that target\.observation_names has named"):
        lexci.train(config_of(NEW, 40, **own), run, resume=True)
    assert lexci.train(config_of(OLD, 40, **own), run, resume=True)["scoring"] == 1
    check_learner(load_config(config_of(NEW, 40, init_from=str(run), **own)), spec_with(NEW))
    lexci.train(config_of(NEW, 40, **own), run, resume=True)
    assert "40 stored steps lack heat" in caplog.text
    assert lexci.load_policy(run).spec.observation_size == 3


@pytest.mark.parametrize("name", ["td3", "ppo"])
def test_other_learners_go_on_from_their_networks_with_a_sensor_more(tmp_path, name, caplog):
    own = {"algorithm": {"name": name, "hidden": [8]}, "validation": None}
    if name == "td3":
        own["exploration"] = {"warmup_steps": 40}
    lexci.train(config_of(OLD, 80, **own), run := tmp_path / "run")
    before = actions(latest(run))
    if name == "td3":  # the recordings wait for the new sensor's mean
        earlier = own | {"init_from": str(run), "recordings": {"prefill": str(run)}}
        earlier["exploration"] = {}
        lexci.train(config_of(NEW, 1, **earlier), new := tmp_path / "new")
        assert read_csv(new / "log.csv")[-1]["replay_size"] == "81"
        assert latest(new).spec.observation_size == 3
    updates = lexci.train(config_of(NEW, 80, **own), run, resume=True)["updates"]
    np.testing.assert_allclose(actions(latest(run)), before, atol=1e-5)
    assert lexci.train(config_of(NEW, 160, **own), run, resume=True)["updates"] == 2 * updates
    policy = latest(run)
    assert (policy.input_mean[0], policy.input_scale[0]) == pytest.approx((300, 1), abs=0.4)
    if name == "td3":
        assert "80 stored steps lack heat, and get the mean" in caplog.text
        assert read_csv(run / "log.csv")[-1]["replay_size"] == "160"


def test_an_edit_in_a_module_that_the_reward_function_imports_is_a_change(lab):
    (lab.folder / "task.py").write_text(
        "from prices import PRICE\nreward = lambda signals: -PRICE\n"
    )
    own = {"task": {"reward": "./task.py:reward"}, "algorithm": {"hidden": [4]}, "validation": None}
    command = "lexci-master", lab.config(**config_of(OLD, 40, **own)), "--run-dir", "run"
    outputs = []
    for number, price in enumerate(("1", "2.5")):
        (lab.folder / "prices.py").write_text(f"PRICE = {price}")
        outputs.append(lab.run(*command, *["--resume"] * bool(number)))
    assert "40 stored steps serve, with rewards computed again" in outputs[1]


def test_the_report_counts_all_episodes_of_a_run_with_a_sensor_more_and_draws_the_new_ones(run):
    lexci.train(config_of(NEW, 160), run, resume=True)
    survey = Survey(run / "episodes/log.episodes")
    assert survey.bench()["counts"]["episodes"] == len(lexci.load_episodes(run))
    assert survey.episode(survey.validation_round(None)[1][:1]).observations.shape[1] == 3


def test_a_baseline_policy_is_only_clipped_by_tighter_bounds(run):
    limits = {"safety": {"action_high": 5.5, "rest_action": 5}, "baseline": {"policy": str(run)}}
    config, own = load_config(config_of(NEW, 160, **limits)), lexci.load_policy(run)
    limited = standby_policy(config, describe_target(config, Tank(NEW)))
    expected = [own.replace().act([level, 5])[0] for level in (2, 5, 8)]
    found = [limited.replace().act([300, 5, level])[0] for level in (2, 5, 8)]
    assert max(expected) > 5.5
    np.testing.assert_allclose(found, np.minimum(expected, 5.5), atol=1e-4)


def test_a_plant_model_s_steps_are_not_taken_for_real_ones_in_silence(trained, tmp_path, caplog):
    model = tmp_path / "plant.model"
    identify_plant([trained], model)
    real = config_of(OLD, STEPS, training={"updates_per_step": 0.05})
    lexci.train(real | {"target": {"model": str(model)}}, run := tmp_path / "on_model")
    assert "for real ones" not in caplog.text
    lexci.train(real | {"recordings": {"prefill": str(run)}}, tmp_path / "new")
    assert f"a plant model has simulated {STEPS} of its steps" in caplog.text
    lexci.train(real, run, resume=True)
    assert "a plant model has simulated the stored steps" in caplog.text

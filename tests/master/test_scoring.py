"""Scores that mean different things are never compared."""

import contextlib
import os
import shutil
from dataclasses import replace

import pytest

import lexci
from lexci.config.conditions import changes, checksum_of_target, conditions_of
from lexci.config.loader import load_config
from lexci.master.persistence.run_folder import RunFolder
from lexci.storage.policies import load_policy
from lexci.storage.run_files import read_summary
from tests.master.rig import Killed, make_config, weight
from tests.processes import ROOT, read_csv


def settings(schedule="cycles", g=10, stop=None, **sections):
    return {
        "target": {"gymnasium": "Pendulum-v1", "kwargs": {"g": g}},
        "training": {"schedule": schedule, "given_batch_epochs": 0},
        "validation": {"every_steps": 40, "episodes": 2},
        "stop": stop or {"steps": 80},
        **sections,
    }


def rewarding(score):
    """A validation episode's return is a function of the updates behind its policy."""

    def edit(upload, policy):
        if upload.episode.kind != "validation":
            return None
        rewards = [score(weight(policy))] + [0] * 9
        return replace(upload, episode=replace(upload.episode, rewards=rewards))

    return edit


def first_part(start, schedule="cycles", **sections):
    """Its best policy has 80 updates, and a return of 80."""
    rig = start(**settings(schedule, **sections))
    rig.add(edit=rewarding(lambda updates: updates))
    rig.train()
    return (rig.path / "policies/best.lexci").read_bytes()


def kept(folder):
    return [file.read_bytes() for file in folder.glob("policies/former-best-*.lexci")]


@pytest.mark.parametrize(
    ("score", "best"),
    [(lambda updates: updates - 1000, 160), (lambda updates: 1000 - updates, 80)],
    ids=["a stale best is beaten", "a better one stays"],
)
def test_the_old_best_is_kept_and_scored_again(start, schedule, caplog, score, best):
    old = first_part(start, schedule)
    rig = start(**settings(schedule, g=5, stop={"steps": 160}))
    assert "target.kwargs.g was 10 and is 5" in caplog.text
    assert rig.run.summary("running", None)["best_validation_return"] is None
    assert rig.run.tables[1].curve == []
    rig.add(edit=rewarding(score))
    rig.train()
    assert kept(rig.path) == [old]
    assert weight(load_policy(rig.path)) == best
    assert read_summary(rig.path)["best_validation_return"] == score(best)
    returns = rig.column("return_mean", "validation.csv")
    assert returns == [40, 80, score(80), score(120), score(160)]
    assert rig.column("scoring", "validation.csv") == [1, 1, 2, 2, 2]
    assert [point.value for point in rig.run.tables[1].curve] == returns[2:]


def test_a_goal_that_was_reached_under_other_conditions_does_not_stop_the_run(start, schedule):
    first_part(start, schedule, stop={"steps": 160, "validation_return": 80})
    rig = start(**settings(schedule, g=5, stop={"steps": 160, "validation_return": 80}))
    rig.add(edit=rewarding(lambda updates: updates - 40))
    assert rig.train() == "validation_return"
    assert rig.column("return_mean", "validation.csv")[2:] == [40, 80]


@pytest.mark.parametrize("again_with", [5, 10])
def test_a_kill_at_any_write_loses_no_policy_and_mixes_no_scores(start, monkeypatch, again_with):
    def score(g):
        return rewarding(lambda updates: updates if g == 10 else -1000 - abs(updates - 120))

    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr("lexci.storage.records._sync", lambda _: None)
    old, real = first_part(start), os.replace
    origin, writes, finished = start(**settings()).path, 0, False
    while not finished:
        left, writes, name = [writes], writes + 1, f"killed-{writes}"

        def counted(*paths, left=left):
            left[0] -= 1
            if left[0] < 0:
                raise Killed
            real(*paths)

        folder = shutil.copytree(origin, origin.with_name(name))
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr("os.replace", counted)
            rig = start(name, **settings(g=5, stop={"steps": 120}))
            rig.add(edit=score(5))
            finished = bool(rig.train())
        rig = start(name, **settings(g=again_with, stop={"steps": 160}))
        rig.add(edit=score(again_with))
        rig.train()
        best, its_return = (120, -1000) if again_with == 5 else (160, 160)
        assert weight(load_policy(folder)) == best
        assert read_summary(folder)["best_validation_return"] == its_return
        assert old in kept(folder) or again_with == 10
    assert writes > 10


def test_a_best_policy_that_a_lost_checkpoint_knew_of_is_kept(start):
    old = first_part(start)
    shutil.rmtree(start(**settings()).folder.checkpoints)
    rig = start(**settings(stop={"steps": 40}))
    rig.add(edit=rewarding(lambda updates: -updates))
    rig.train()
    assert kept(rig.path) == [old]


def test_a_change_without_validation_leaves_the_best_for_later(start):
    old = first_part(start)
    rig = start(**settings(g=5, stop={"steps": 100}, validation=None))
    rig.add()
    rig.train()
    assert read_summary(rig.path)["best_validation_return"] is None
    assert (rig.path / "policies/best.lexci").read_bytes() == old
    rig = start(**settings(g=5, stop={"steps": 100}))
    rig.add(edit=rewarding(lambda updates: -updates))
    rig.train()
    assert rig.column("return_mean", "validation.csv") == [40, 80, -80, -100]


def test_the_gate_does_not_roll_back_to_an_old_score(start):
    first_part(start, gate={})
    rig = start(**settings(g=5, stop={"steps": 160}, gate={}))
    rig.add(edit=rewarding(lambda updates: updates - 1000))
    rig.train()
    assert rig.column("rolled_back", "validation.csv") == [0] * 5


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"max_episode_steps": 7}, "the longest episode of a was unlimited and is 7"),
        ({"hardware": True}, "the target was a simulator and is hardware"),
    ],
)
def test_a_minion_that_comes_back_as_another_target_is_a_change(start, caplog, other, words):
    old = first_part(start)
    rig = start(**settings(stop={"steps": 120}))
    seat = rig.add(edit=rewarding(lambda updates: -updates), turns=2).seat
    seat.hello = replace(seat.hello, **other)
    rig.train()
    assert words in caplog.text
    assert kept(rig.path) == [old]
    assert rig.column("return_mean", "validation.csv") == [40, 80, -80, -120]


def test_a_minion_that_comes_back_with_another_reward_in_its_own_config_is_a_change(start, caplog):
    def join(rig, edit, gravity):
        config = make_config(target={"gymnasium": "Pendulum-v1", "kwargs": {"g": gravity}})
        seat = rig.add(edit=edit, turns=2).seat
        seat.hello = replace(seat.hello, target_checksum=checksum_of_target(config))
        rig.train()

    join(start(**settings(stop={"steps": 80})), rewarding(lambda updates: updates), 10)
    join(rig := start(**settings(stop={"steps": 120})), rewarding(lambda updates: -updates), 9)
    assert "the checksum of a's target was" in caplog.text and len(kept(rig.path)) == 1
    assert rig.column("return_mean", "validation.csv") == [40, 80, -80, -120]


@pytest.mark.parametrize(
    ("sections", "is_change"),
    [
        ({"target": {"gymnasium": "Pendulum-v1", "max_episode_steps": 50}}, True),
        ({"parameters": {"load": 1}}, True),
        ({"safety": {"observation_limits": {0: [0, 1]}}}, True),
        ({"fleet": {"randomize": {"target.kwargs.g": {"uniform": [8, 12]}}}}, True),
        *(({"validation": {key: 7}}, True) for key in ("episodes", "seed", "max_episode_steps")),
        ({"validation": {"parameters": {"load": 1}}}, True),
        ({"validation": {"sources": ["rig"]}}, True),
        ({"validation": {"every_steps": 7}}, False),
        ({"validation": None}, False),
        ({"target": {"gymnasium": "Pendulum-v1", "device": "rig", "copies": 4}}, False),
        ({"fleet": {"minions": 3, "randomize": {"parameters.a": {"uniform": [0, 1]}}}}, False),
        ({"safety": {"trip_penalty": 5}, "exploration": {"sigma": 0.5}}, False),
    ],
)
def test_what_counts_as_a_change(sections, is_change):
    before = conditions_of(make_config(validation={}))
    after = conditions_of(make_config(**{"validation": {}, **sections}), before)
    assert bool(changes(before, after)) == is_change


def test_an_edit_of_the_targets_file_is_a_change_and_a_move_is_none(tmp_path):
    def conditions(folder, code):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "bench.py").write_text(code)
        return conditions_of(make_config(target={"factory": f"{tmp_path / folder}/bench.py:make"}))

    assert conditions("a", "reward = 1") == conditions("b", "reward = 1")
    assert conditions("c", "reward = 1") != conditions("d", "reward = 2")


@pytest.mark.parametrize("how", ["not at all", "by a flag", "in its file"])
def test_a_released_run_is_scored_again_if_it_is_changed(tmp_path, how):
    run = shutil.copytree(ROOT / "tests/fixtures/stored/v1/run", tmp_path / "run")
    old, file = (run / "policies/best.lexci").read_bytes(), run / "config.yaml"
    os.utime(file, (0, 0))
    if how == "in its file":
        file.write_text(file.read_text().replace("seed: 1000", "seed: 7"))
        RunFolder(run, load_config(file), resume=True).close()  # as if killed at once
    overrides = {"validation.seed": 7} if how == "by a flag" else {}
    lexci.train(file, resume=True, overrides=overrides)
    rounds = len(read_csv(run / "validation.csv"))
    assert (kept(run), rounds) == (([], 1) if how == "not at all" else ([old], 2))


def test_an_offline_run_has_its_rounds_besides_the_extra_one(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/stored/v1/run", tmp_path / "logs")
    config = {
        "target": load_config(run / "config.yaml").target.model_dump(),
        "recordings": {"prefill": str(run)},
        "algorithm": {"hidden": [4], "batch_size": 4},
        "training": {"schedule": "offline", "updates_per_cycle": 2},
        "validation": {"episodes": 1},
        "stop": {"updates": 2},
    }
    lexci.train(config, tmp_path / "run")
    changed = {"validation.seed": 7, "stop.updates": 4}
    lexci.train(config, tmp_path / "run", overrides=changed, resume=True)
    rows = read_csv(tmp_path / "run/validation.csv")
    assert [(row["updates"], row["scoring"]) for row in rows] == [
        ("2", "1"),
        ("2", "2"),
        ("4", "2"),
    ]

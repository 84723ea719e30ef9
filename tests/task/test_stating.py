"""The task in a config, on the wire and in files."""

import struct
from dataclasses import replace

import numpy as np
import pytest

import lexci
from lexci.config.conditions import changes, checksum_of_target, conditions_of
from lexci.config.loader import dump_config, load_config
from lexci.core.errors import UsageError
from lexci.core.job import Hello
from lexci.core.objective import Objective
from lexci.core.spec import Bound, Track
from lexci.fleet.shipping import files_to_ship
from lexci.legacy.admission import gateway_spec
from lexci.master.serving.admission import objection, simulator_id
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.policies import save_policy
from lexci.task.naming import objective_of
from lexci.wire import session_codec
from tests.task.test_running import SHOWN, STEPS, made, rig_of

PENDULUM = {"gymnasium": "Pendulum-v1"}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"track": {"flow": {"reference": 1}}}, "task.track.flow.tolerance is missing"),
        ({"track": {"flow": {"refrence": 1}}}, "unknown key .*did you mean reference"),
        (made([1, 2]), "reference must be a signal, a number, or a section"),
        (made({"step": [1, 2]}), "unknown key task.track.flow.reference.step; did you mean steps"),
        (made({"steps": [2, 1], "hold_steps": [1, 1]}), "steps must be .* the lower one first"),
        (made({"steps": [1, 2]}), "reference.hold_seconds is missing"),
        (made({"file": "a.csv"}), "reference.column is missing"),
        (made({}), "needs one of steps, ramps and file"),
        (made("setpiont"), "names setpiont, which is no observation; did you mean setpoint"),
        (made("flow"), "is the tracked signal itself"),
        (made("observation"), "has 3 values; name one"),
        ({"track": dict.fromkeys(["flow", 0], SHOWN["track"]["flow"])}, "is tracked twice"),
        ({"keep": {"oil": [0, 1]}}, "task.keep has no effect without"),
        ({"reward": "a:b", "smoothness": 2}, "task.smoothness has no effect without"),
        (SHOWN | {"keep": {"oyl": [0, 1]}}, "task.keep.oyl is no observation"),
    ],
)
def test_a_bad_task_is_refused_by_its_key(task, message):
    with pytest.raises(UsageError, match=message):
        rig_of(task)


def test_the_spec_and_the_objective_follow_from_the_config():
    safety = {"observation_limits": {"oil": [None, 200]}}
    task = SHOWN | {"keep": {"oil": [None, 150]}, "smoothness": 3}
    rig = rig_of(task, safety=safety, realtime={"action_history": 2})
    loop = rig.spec.loop
    assert (loop.tracks, loop.keep) == ((Track(0, 1, 2),), (Bound(2, -np.inf, 150),))
    assert (loop.history, loop.action_history) == (8, 2)
    assert objective_of(rig.config, rig.spec) == Objective(3, (Bound(2, -np.inf, 200),), False)
    for task, objective in (
        ({}, Objective(0, (), True)),
        (SHOWN | {"reward": "a:b"}, Objective(1, (), True)),
    ):
        rig = rig_of(task)
        assert objective_of(rig.config, rig.spec) == objective


def test_specs_that_differ_in_their_task_say_where():
    difference = rig_of(SHOWN).spec.difference
    assert difference(rig_of({}).spec) == "task.track, by index, is [], not [0]"
    assert "reference is made by lexci, not observation 1" in difference(rig_of(STEPS).spec)
    assert "task.keep is {2: [0.0, inf]}" in difference(
        rig_of(SHOWN | {"keep": {2: [0, None]}}).spec
    )


def test_a_stored_config_has_the_same_task(tmp_path):
    config = load_config({"target": PENDULUM, "task": STEPS})
    (tmp_path / "config.yaml").write_text(dump_config(config))
    assert load_config(tmp_path / "config.yaml").task == config.task


def test_a_master_without_a_target_may_state_the_task():
    assert load_config({"fleet": {"minions": 0}, "task": SHOWN}).task.given


def test_a_plant_with_named_signals_needs_a_reward_or_a_task():
    target = {"fmu": {"file": "a.fmu", "observations": ["flow"], "actions": {"valve": [0, 1]}}}
    with pytest.raises(UsageError, match=r"target\.fmu\.reward is missing"):
        load_config({"target": target})
    assert load_config({"target": target, "task": STEPS}).target.fmu.reward is None


def version_of(file):
    return struct.unpack_from("<H", file.read_bytes(), 8)[0]


@pytest.mark.parametrize(("task", "version"), [({}, 1), (STEPS | {"keep": {2: [0, None]}}, 2)])
def test_only_what_an_older_lexci_would_misread_has_a_newer_version(tmp_path, task, version):
    rig = rig_of(task)
    save_policy(rig.policy, file := tmp_path / "policy.lexci")
    assert lexci.load_policy(file).spec.loop == rig.spec.loop
    log = EpisodeLog(tmp_path / "episodes")
    log.begin(rig.spec)
    log.close()
    hello = session_codec.encode_hello(Hello("bench", "", rig.spec, has_task=bool(task)))
    assert session_codec.decode_hello(hello).has_task == bool(task)
    assert [version_of(file), version_of(log.path), hello.protocol_version] == [version] * 3


def test_a_minion_that_runs_no_task_is_told_so():
    config = load_config({"target": PENDULUM, "task": {"reward": "a:b"}})
    hello = Hello("bench", "", rig_of({}).spec)
    assert "has task.reward, and this minion runs no task" in objection(config, hello)
    assert objection(config, replace(hello, has_task=True)) is None
    assert not simulator_id(config)
    legacy = {"listen": "127.0.0.1:0", "observation_size": 2, "action_size": 1}
    with pytest.raises(UsageError, match=r"task\.track needs lexci's own minion"):
        gateway_spec(load_config({"task": SHOWN, "legacy": legacy}))


def test_the_task_and_its_files_bear_on_a_score_and_are_shipped(tmp_path):
    (file := tmp_path / "cycle.csv").write_text("v\n1\n")
    task = made({"file": str(file), "column": "v"})
    config = load_config({"target": PENDULUM, "task": task})
    before, checksum = conditions_of(config), checksum_of_target(config)
    smoother = load_config({"target": PENDULUM, "task": task | {"smoothness": 2}})
    assert changes(before, conditions_of(smoother)) == ["task.smoothness was unset and is 2.0"]
    file.write_text("v\n2\n")
    assert changes(before, conditions_of(config))[0].startswith("task.track.flow.reference.file")
    assert checksum_of_target(config) != checksum
    assert files_to_ship(config, tmp_path) == [file]

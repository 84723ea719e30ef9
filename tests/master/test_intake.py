import threading
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box

from lexci.core.errors import DataError
from lexci.core.job import Hello, Job, JobKey, Upload
from lexci.core.spec import Spec
from lexci.data.postprocess.n_step import n_step_batch
from lexci.master.serving.admission import simulator_id
from lexci.master.serving.status import StatusMaker
from lexci.storage.episodes import load_episodes
from tests.master.rig import SPEC, disk_full_at, episode, make_config
from tests.processes import PATIENCE

JOB = Job(JobKey("training", 0, 0), seed=0)


def test_a_repeat_is_dropped_also_after_a_restart(start):
    upload, rig = Upload(episode(10), JOB, hardware=True), start(stop={"steps": 10})
    assert [rig.store(upload).repeat for _ in range(2)] == [False, True]
    rig = start(stop={"steps": 10})
    assert rig.store(upload).repeat
    rig.train()
    assert len(rig.learner.memory) == 10 and len(load_episodes(rig.path)) == 1


@pytest.mark.parametrize(
    ("sections", "changes", "reason"),
    [
        (
            {},
            {"spec": Spec.from_spaces(Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 2, (1,)))},
            r"action\.high is \[2\.\], not \[1\.\]",
        ),
        ({}, {"spec": replace(SPEC, period=0.01)}, "period is 0.01"),
        ({"postprocess": {"her": {}}}, {}, "needs a dict observation"),
        ({"validation": {}}, {"hardware": True}, "must state validation.every_steps"),
        ({"parameters": {"load": 9}}, {"parameters": {"load": (0, 5)}}, "load is 9"),
        ({"safety": {"action_high": 1}}, {"own_config": False}, "start the minion with its config"),
    ],
)
def test_a_minion_that_does_not_fit_is_told_why(start, sections, changes, reason):
    with pytest.raises(DataError, match=reason):
        start(**sections).intake.admit(replace(Hello("a", "a", SPEC), **changes))


def test_only_a_plain_stock_simulator_is_named_to_minions():
    assert simulator_id(make_config()) == "Pendulum-v1"
    for extra in (
        {"simulator": False},
        {"kwargs": {"g": 3}},
        {"perturb": {"gain": 0.8}},
        {"gymnasium": "os:Pendulum-v1"},
    ):
        assert not simulator_id(make_config(target={"gymnasium": "Pendulum-v1", **extra}))


@pytest.mark.parametrize(
    "changes",
    [{"id": ""}, {"minion": "a\nb"}, {"kind": "validation"}, {"actions": np.zeros((9, 1))}],
)
def test_a_malformed_upload_is_refused_and_not_stored(start, changes):
    rig = start()
    with pytest.raises(DataError):
        rig.store(Upload(episode(10, **changes), JOB))
    assert not rig.episodes.offsets()


def nan_in_the_batch():
    batch = n_step_batch(episode(2), SPEC, 0.9)
    return Upload(episode(2), JOB, batch=replace(batch, rewards=[0, np.nan]))


@pytest.mark.parametrize(
    ("upload", "reason"),
    [
        (Upload(episode(2, rewards=[0, np.inf]), JOB), "rewards is inf in row 1"),
        (nan_in_the_batch(), "in its batch, rewards is nan"),
        (Upload(episode(2, rewards=[3e38, 3e38]), JOB), "in its batch, rewards is 5.9"),
    ],
)
def test_what_would_poison_the_learner_is_kept_aside_with_its_reason(start, upload, reason):
    rig = start(postprocess={"n_step": 2})
    assert reason in rig.store(upload).set_aside
    assert not load_episodes(rig.path)
    assert reason in load_episodes(rig.path, include_set_aside=True)[0].set_aside
    assert not start(postprocess={"n_step": 2}).run.pending


def test_a_full_disk_is_shown_and_acknowledges_nothing_until_there_is_room(start):
    rig, upload = start(), Upload(episode(10), JOB)
    status = StatusMaker(rig.config, rig.path, "", rig.board, rig.roster, rig.intake)
    with disk_full_at(rig.episodes.path.stat().st_size + 100), pytest.raises(OSError):
        rig.store(upload)
    assert "cannot write" in status.now().doing and not rig.run.receive()
    assert not rig.store(upload).repeat
    assert "cannot write" not in status.now().doing
    assert [stored.id for stored in load_episodes(rig.path)] == [upload.episode.id]


def test_an_acknowledgement_never_waits_for_the_learner(start, schedule):
    rig, acknowledged = start(training={"schedule": schedule}, stop={"steps": 20}), []
    rig.add()

    def store_during_an_update():
        if not acknowledged:
            late = Upload(episode(10), JOB, hardware=True)
            thread = threading.Thread(target=rig.store, args=(late,))
            thread.start()
            thread.join(PATIENCE)
            acknowledged.append(not thread.is_alive())

    rig.learner.diverges = store_during_an_update
    rig.train()
    assert acknowledged == [True]

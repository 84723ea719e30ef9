import itertools
import os
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from lexci import DDPG
from lexci.storage.episodes import load_episodes
from tests.master.rig import SPEC, disk_full_at

OFTEN = {"every_seconds": 1e-9}  # whenever the schedule looks up
VALIDATION = {"every_steps": 40, "episodes": 2}


def after(turns):
    count = itertools.count()
    return lambda: next(count) >= turns


def stored_rows(rig):
    training = (e for e in load_episodes(rig.path) if e.kind == "training")
    return [(e.id, step) for e in training for step in range(len(e))]


def checkpoints(rig):
    return sorted(rig.path.glob("checkpoints/*.checkpoint"))


def damage(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize("every_seconds", [1e-9, 0, 1e6])
def test_the_real_learner_killed_again_and_again_ends_as_an_unbroken_one(start, every_seconds):
    replay, algorithm = {"capacity": 50, "prioritized": True}, {"hidden": [8], "batch_size": 8}
    sections = {
        "replay": replay,
        "algorithm": algorithm,
        "training": {"steps_per_cycle": 30, "updates_per_step": 1.7},
        "validation": {"every_steps": 70, "episodes": 2},
        "checkpoints": {"every_seconds": every_seconds},
        "stop": {"steps": 160},
    }

    def master(folder):
        learner = DDPG(SPEC, replay=replay, **algorithm)
        learner.updates_at_a_time = 50  # so that a kill can fall inside a cycle's training
        rig = start(folder, learner=learner, **sections)
        rig.add(length=lambda job: 5 + job.seed % 11)
        return rig

    unbroken = master("unbroken")
    unbroken.train()
    rig = master("broken")
    rig.kill_when(lambda: len(rig.episodes.offsets()) == 2)
    rig = master("broken")
    rig.kill_when(lambda: rig.progress.cycles == 1 and rig.run.tally.updates > 50)
    rig = master("broken")
    rig.kill_when(lambda: rig.run.validator.round and rig.run.validator.round.done)
    rig = master("broken")
    rig.train(lambda: rig.progress.cycles == 3 and rig.run.pending and "interrupt")
    rig = master("broken")
    rig.train()
    ours, theirs = rig.learner.state(), unbroken.learner.state()
    assert ours.values == theirs.values
    np.testing.assert_equal(ours.arrays, theirs.arrays)
    np.testing.assert_equal(vars(rig.learner.memory_state()), vars(unbroken.learner.memory_state()))
    for column in ("steps", "episodes", "updates", "return_mean", "critic_loss"):
        assert rig.column(column) == unbroken.column(column)
    rig.progress.best_version = unbroken.progress.best_version  # versions jump at a resume
    assert rig.progress == unbroken.progress


@pytest.mark.parametrize("every_seconds", [1e-9, 0, 1e6])
@pytest.mark.parametrize("turns", range(1, 20, 3))
def test_after_any_kill_no_step_and_no_row_is_lost_or_doubled(
    start, schedule, turns, every_seconds
):
    sections = {
        "training": {"schedule": schedule, "given_batch_epochs": 0, "updates_per_step": 4},
        "validation": VALIDATION,
        "checkpoints": {"every_seconds": every_seconds},
        "stop": {"steps": 160},
    }
    for lifetime in (turns, 1, 2):
        rig = start(**sections)
        rig.add()
        rig.kill_when(after(lifetime))
    rig = start(**sections)
    rig.add()
    rig.train()
    assert rig.learner.memory == stored_rows(rig)
    assert (len(rig.learner.memory), rig.learner.updates) == (160, 640)
    assert rig.column("steps") == list(range(20, 161, 20))
    assert None not in rig.column("return_mean")
    rounds = rig.column("round", "validation.csv")
    assert rounds == list(range(1, len(rounds) + 1))
    assert rig.column("steps", "validation.csv")[-1] == 160

    board = EventAccumulator(str(rig.path / "tensorboard")).Reload()
    files = sorted((rig.path / "tensorboard").iterdir())
    events = [event for file in files for event in LegacyEventFileLoader(str(file)).Load()]
    for group, table in (("training", "log.csv"), ("validation", "validation.csv")):
        tag, steps = f"{group}/return_mean", rig.column("steps", table)
        assert [e.step for e in events if any(v.tag == tag for v in e.summary.value)] == steps
        assert [scalar.step for scalar in board.Scalars(tag)] == steps
        values = [scalar.value for scalar in board.Scalars(tag)]
        assert values == pytest.approx(rig.column("return_mean", table))


def test_a_checkpoint_right_after_a_resume_keeps_what_was_pending(start):
    rig = start()
    rig.add(hardware=True)
    rig.train(lambda: rig.run.pending and "interrupt")
    start().run.checkpoint()
    rig = start()
    rig.add(hardware=True)
    rig.train()
    assert rig.learner.memory == stored_rows(rig)


def test_a_long_collection_is_checkpointed_as_it_goes(start):
    rig = start(training={"steps_per_cycle": 100}, checkpoints=OFTEN)
    rig.add(edit=lambda *_: rig.roster.add_seconds({"running": 3600}))
    rig.kill_when(lambda: len(rig.run.pending) == 5)
    assert start().run.bench_hours == 5


def test_a_policy_version_is_never_used_twice(start, schedule, monkeypatch):
    monkeypatch.setattr("lexci.master.persistence.run_folder._VERSIONS_RESERVED", 3)
    lives = []
    for _ in range(3):
        rig = start(training={"schedule": schedule}, stop={"steps": None})
        minion = rig.add(length=20)
        rig.kill_when(lambda minion=minion: len(minion.uploads) == 5)
        lives.append([job.policy_version for job in minion.jobs])
    assert all(max(earlier) < min(later) for earlier, later in itertools.pairwise(lives))


def test_a_finished_run_goes_on_with_a_larger_budget(start, schedule):
    for steps in (50, 50, 120):
        rig = start(training={"schedule": schedule}, stop={"steps": steps})
        rig.add()
        assert rig.train() == "steps"
    assert rig.learner.memory == stored_rows(rig)
    assert rig.column("steps") == [20, 40, 50, 70, 90, 110, 120]


@pytest.mark.parametrize("damaged", [1, 3])
def test_damaged_checkpoints_cost_no_step(start, schedule, damaged, caplog):
    sections = {
        "training": {"schedule": schedule, "given_batch_epochs": 0},
        "checkpoints": {"every_seconds": 0},
    }
    rig = start(**sections)
    rig.add()
    rig.kill_when(lambda: rig.progress.cycles == 4)
    for path in checkpoints(rig)[-damaged:]:
        damage(path, -5)
    rig = start(**sections)
    rig.add()
    rig.train()
    assert caplog.text.count("checkpoint is damaged") == damaged
    assert rig.learner.memory == stored_rows(rig)
    assert (rig.learner.updates, rig.column("steps")) == (100, [20, 40, 60, 80, 100])


def test_a_damaged_record_costs_only_itself(start, schedule, caplog):
    rig = start(training={"schedule": schedule}, stop={"steps": 60})
    minion = rig.add()
    rig.train()
    damage(rig.episodes.path, rig.episodes.offsets()[2] + 100)
    rig = start(training={"schedule": schedule})
    rig.add()
    rig.train()
    assert "rebuilt without 1 " in caplog.text
    assert rig.learner.memory == stored_rows(rig) and len(rig.learner.memory) == 90
    assert minion.uploads[2].episode.id not in dict(rig.learner.memory)


def test_uploads_that_take_the_place_of_a_lost_end_of_the_log_count_once(start, schedule):
    rig = start(training={"schedule": schedule}, stop={"steps": 60})
    minion = rig.add(hardware=True)
    rig.train()
    os.truncate(rig.episodes.path, rig.episodes.offsets()[-2] + 50)
    rig = start(training={"schedule": schedule})
    old = minion.uploads[0]
    rig.store(replace(old, episode=replace(old.episode.part(0, 3), id="new"), completes_job=False))
    rig = start(training={"schedule": schedule})
    rig.add(hardware=True)
    rig.train()
    assert rig.learner.memory == stored_rows(rig)
    assert rig.progress.steps == len(rig.learner.memory) + 20


def test_checkpoints_are_pruned_and_do_not_grow_with_the_log(start):
    sizes = []
    for steps in (200, 2000):
        rig = start(
            replay={"capacity": 64}, stop={"steps": steps}, checkpoints={"every_seconds": 0}
        )
        rig.add()
        rig.train()
        assert len(list((rig.path / "checkpoints").iterdir())) == 3
        sizes.append(checkpoints(rig)[-1].stat().st_size)
    assert sizes[1] < sizes[0] + 100


def test_a_checkpoint_that_does_not_fit_costs_neither_the_run_nor_the_old_one(start, caplog):
    rig = start(stop={"steps": 40})
    rig.add()
    rig.train()
    rig, before = start(), checkpoints(rig)
    rig.add()

    def checkpoint_on_a_full_disk():
        with disk_full_at(600):
            rig.run.checkpoint()

    rig.kill_when(lambda: checkpoint_on_a_full_disk() or rig.progress.steps == 100)
    assert caplog.text.count("cannot save a checkpoint") == 1
    assert sorted((rig.path / "checkpoints").iterdir()) == before
    assert '"steps": 100' in (rig.path / "summary.json").read_text()
    rig = start()
    assert rig.train() == "steps"
    assert rig.learner.memory == stored_rows(rig)

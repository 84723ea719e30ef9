"""Prefill, demonstrations and the offline schedule, with scripted minions."""

from dataclasses import replace

import numpy as np
import pytest

import lexci
from lexci.app.prefilling import copy_recordings
from lexci.core.episode import Intervention
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Hello
from lexci.master.persistence.recordings import Recordings
from lexci.offline.source import FRAGMENT_STEPS, as_upload
from lexci.storage.episodes import episode_file
from tests.fixtures.samples import assert_same
from tests.master.rig import SPEC, Rig, episode, make_config

OFFLINE = {
    "training": {"schedule": "offline", "updates_per_cycle": 120},
    "exploration": {},
    "stop": {"updates": 300},
}


def takeover(made, *steps):
    flags = np.zeros(len(made), np.uint8)
    flags[list(steps)] = Intervention.TAKEN_OVER
    return replace(made, interventions=flags)


@pytest.fixture
def start(tmp_path):
    """Starts or resumes a run that has recordings. With `real`, its learner is a DDPG."""
    files = {
        "prefill": [
            episode(30, 1, id="old"),
            takeover(episode(10, 2, id="helped"), 4),
            episode(7, 3, kind="validation"),
            episode(7, 4, set_aside="a loose sensor"),
        ],
        "demonstrations": [episode(8, 5, id="shown")],
    }
    for role, episodes in files.items():
        (tmp_path / role).write_bytes(episode_file(SPEC, map(as_upload, episodes)))
    rigs = []

    def run(name="run", real=False, roles=("prefill",), **sections):
        sections["recordings"] = {role: str(tmp_path / role) for role in roles}
        config = make_config(**sections)

        def prepare():
            copy_recordings(config, SPEC, Recordings(tmp_path / name), lambda: None)

        small = {"hidden": [8], "replay": config.replay.model_dump()}
        learner = lexci.DDPG(SPEC, **small) if real else None
        rigs.append(Rig(tmp_path / name, learner, prepare=prepare, **sections))
        return rigs[-1]

    yield run
    for rig in rigs:
        rig.close()


def test_prefilled_steps_are_trained_on_but_never_counted(start):
    rig = start(exploration={"warmup_steps": 10}, training={"given_batch_epochs": 0})
    assert [id_ for id_, _ in rig.learner.memory] == ["old"] * 30 + ["helped"] * 10
    minion = rig.add()
    assert rig.train() == "steps"
    summary = rig.run.summary("finished", "steps")
    assert [summary[key] for key in ("steps", "updates", "recorded_steps")] == [100, 100, 40]
    assert minion.jobs[0].exploration.random_steps == 10
    assert minion.jobs[0].worst_reward == min(rig.learner.rewards[:40])
    assert sum(map(len, lexci.load_episodes(rig.path))) == 100


def helping(upload, policy):
    return replace(upload, episode=takeover(upload.episode, 2, 3))


def demonstrated(rig):
    memory = rig.learner.memory.demonstrations
    return memory.take(memory.filled_slots())["rewards"].tolist()


def test_takeovers_join_the_demonstrations_until_they_are_set_aside(start):
    rig = start(real=True, roles=("prefill", "demonstrations"), replay={"capacity": 64})
    minion = rig.add(edit=helping)
    rig.train()
    recorded = [*episode(8, 5).rewards, episode(10, 2).rewards[4]]
    live = [reward for upload in minion.uploads for reward in upload.episode.rewards[2:4]]
    assert demonstrated(rig) == pytest.approx(recorded + live)

    rig.episodes.set_aside([minion.uploads[0].episode.id], "it has left the ordinary memory")
    rig.run.train(1)
    assert demonstrated(rig) == pytest.approx(recorded + live[2:])


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("killed_at", [20, 80], ids=["some prefill left", "none left"])
def test_a_resumed_run_equals_an_unbroken_one_without_its_sources(
    start, tmp_path, prioritized, killed_at
):
    replay = {"capacity": 75, "prioritized": prioritized, "mixup": {}, "neighbors": {}}
    settings = {"real": True, "roles": ("prefill", "demonstrations"), "replay": replay}
    settings["checkpoints"] = {"every_seconds": 0}
    unbroken, broken = start("unbroken", **settings), start(**settings)
    for rig in (unbroken, broken):
        rig.add(edit=helping)
    unbroken.train()
    broken.kill_when(lambda: broken.progress.steps > killed_at)
    for role in settings["roles"]:
        (tmp_path / role).unlink()
    resumed = start(**settings)
    assert resumed.progress.steps == killed_at
    resumed.add(edit=helping)
    resumed.train()
    assert_same(resumed.learner.state(), unbroken.learner.state())
    assert_same(resumed.learner.memory_state(), unbroken.learner.memory_state())


def test_offline_it_logs_each_cycle_and_stops_at_its_budget(start):
    rig = start(**OFFLINE)
    assert rig.train() == "updates"
    assert (rig.column("updates"), rig.column("steps")) == ([120, 240, 300], [0, 0, 0])
    assert (
        lexci.load_policy(rig.path / "policies/latest.lexci").version
        == rig.agent.trainer.policy.version
    )
    with pytest.raises(DataError, match="has no jobs"):
        rig.intake.admit(Hello("a", "a", SPEC))


def test_offline_a_simulator_only_validates_once_a_cycle_also_across_a_kill(start):
    settings = {**OFFLINE, "validation": {"episodes": 2}, "checkpoints": {"every_seconds": 0}}
    rig = start(**settings)
    with pytest.raises(DataError, match="never moves hardware"):
        rig.intake.admit(Hello("bench", "bench", SPEC, hardware=True))
    rig.add()
    rig.kill_when(lambda: rig.progress.cycles == 2 and rig.run.validator.round is not None)
    rig = start(**settings)
    minion = rig.add()
    assert rig.train() == "updates"
    assert rig.column("updates", "validation.csv") == [120, 240, 300]
    assert {job.key.kind for job in minion.jobs} == {"validation"}
    assert [point.steps for point in rig.run.tables[1].curve] == [120, 240, 300]


def test_offline_a_pause_holds_the_learner(start):
    rig = start(**OFFLINE)
    rig.board.pause(True)
    looks = iter([None, None, "operator"])
    assert (rig.train(lambda: next(looks)), rig.learner.updates) == ("operator", 0)


def test_offline_recordings_that_replay_cannot_hold_end_the_run(start, tmp_path):
    too_long = as_upload(episode(FRAGMENT_STEPS + 1))
    (tmp_path / "prefill").write_bytes(episode_file(SPEC, [too_long]))
    rig = start(**OFFLINE, replay={"unit": "episodes"})
    with pytest.raises(UsageError, match=r"replay\.unit is episodes, and holds none"):
        rig.train()

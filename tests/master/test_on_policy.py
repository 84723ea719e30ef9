"""The cycles schedule with PPO."""

from dataclasses import replace

import numpy as np

import lexci
from lexci.learn.modes import LearnerWithMemory, NoMemory
from tests.master.rig import SPEC

PPO = {"algorithm": {"name": "ppo"}, "stop": {"steps": 80}}


def with_likelihoods(upload, policy):
    episode = upload.episode
    return replace(upload, episode=replace(episode, log_likelihoods=np.zeros(len(episode))))


def test_hardwares_episode_of_a_stale_policy_is_logged_but_not_trained_on(start):
    rig = start(**PPO)
    lost = rig.add("lost", turns=1000, hardware=True, edit=with_likelihoods)
    other = rig.add("other", hardware=True, edit=with_likelihoods)

    def script():
        if lost.jobs and lost in rig.minions:
            lost.die()
        elif rig.progress.steps >= 40 and not lost.uploads:
            lost.finish(terminated=True, truncated=False, cause="trip", missed_ticks=3)

    rig.train(script)
    assert lost.uploads[0].episode.id in [episode.id for episode in lexci.load_episodes(rig.path)]
    assert {name for name, _ in rig.learner.memory} == {u.episode.id for u in other.uploads}
    assert (rig.learner.given, rig.progress.unused_steps) == ([20] * 4, 10)
    assert (sum(rig.column("trips")), sum(rig.column("missed_ticks"))) == (1, 3)


def test_an_episode_without_likelihoods_is_set_aside(start, caplog):
    def edit(upload, policy):
        if rig.progress.unused_steps:
            return with_likelihoods(upload, policy)
        return replace(upload, episode=replace(upload.episode, missed_ticks=2))

    rig = start(**PPO)
    rig.add(hardware=True, edit=edit)
    rig.train()
    assert "PPO needs the log_likelihoods" in caplog.text
    assert (rig.progress.steps, rig.progress.unused_steps) == (80, 10)
    assert sum(rig.column("missed_ticks")) == 2


def test_a_killed_run_trains_on_the_logs_tail_and_ends_as_an_unbroken_one(start):
    def begin(name):
        rig = start(name, learner=LearnerWithMemory(lexci.PPO(SPEC, hidden=[4]), NoMemory()), **PPO)
        rig.add(edit=with_likelihoods)
        return rig

    unbroken, broken = begin("unbroken"), begin("broken")
    unbroken.train()
    broken.kill_when(lambda: broken.progress.steps == 20 and not broken.run.checkpoint())
    broken = begin("broken")
    broken.kill_when(lambda: len(broken.minions[0].uploads) == 3)
    broken = begin("broken")
    broken.train()
    assert (len(broken.minions[0].uploads), broken.progress.unused_steps) == (3, 0)
    for name, array in unbroken.learner.state().arrays.items():
        np.testing.assert_array_equal(broken.learner.state().arrays[name], array)
    assert broken.column("kl") == unbroken.column("kl")

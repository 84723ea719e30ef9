from dataclasses import replace

import pytest

from tests.master.rig import weight

STREAM = {"schedule": "stream", "steps_per_cycle": 500, "max_debt_steps": 200}


def flood(rig, hardware):
    """Each turn brings up to 500 steps, and the learner makes 50 updates."""
    return [rig.add(f"m{n}", length=100, hardware=hardware) for n in range(5)]


def test_the_backlog_levels_off_when_simulators_outrun_the_learner(start):
    rig = start(training=STREAM, stop={"steps": 5000})
    minions, backlog = flood(rig, hardware=False), []
    rig.train(lambda: backlog.append(100 * len(rig.episodes.offsets()) - rig.learner.updates))
    assert 200 < max(backlog) <= 200 + 100 + 100 * len(minions)
    assert rig.learner.updates == rig.progress.steps == 5000


def test_hardware_never_waits_and_the_achieved_ratio_shows(start):
    rig = start(training=STREAM, stop={"steps": 5000})
    minions, idle = flood(rig, hardware=True), []

    def script():
        if 0 < rig.progress.steps < 4500:
            idle.extend(minion for minion in minions if not minion.seat.jobs)

    rig.train(script)
    assert (idle, rig.progress.steps) == ([], 5000)
    assert rig.column("updates_per_step")[:-1] == pytest.approx([0.1] * 9)


def test_a_slow_minion_gets_only_the_newest_policy(start):
    rig = start(training={"schedule": "stream"}, stop={"steps": 600})
    rig.add("fast")
    newest = []
    slow = rig.add("slow", turns=15, edit=lambda *_: newest.append(rig.learner.updates))
    rig.train()
    weights = [weight(assignment.policy) for assignment in slow.assignments]
    assert len(weights) >= 3 and weights[1:] == newest[: len(weights) - 1]
    assert len(slow.jobs) <= len(slow.uploads) + 1
    assert max(rig.column("policy_lag")) > min(rig.column("policy_lag"))


def test_the_targets_own_episode_limit_keeps_the_first_jobs_within_the_budget(start):
    rig = start(training={"schedule": "stream"}, stop={"steps": 60})
    minion = rig.add(length=40)
    minion.seat.hello = replace(minion.seat.hello, max_episode_steps=40)
    rig.train(lambda: rig.board.ready(minion.seat))  # it asks ahead, as a real one does
    assert rig.progress.steps == 60


def test_minions_that_start_together_share_a_small_budget(start):
    target = {"gymnasium": "Pendulum-v1", "max_episode_steps": 40}
    rig = start(target=target, training={"schedule": "stream"}, stop={"steps": 100})
    for name in "abcde":
        rig.add(name, length=40)
    rig.train()
    assert rig.progress.steps == 100

"""What holds under both schedules."""

from dataclasses import replace

import numpy as np
import pytest

from lexci.core.batch import join_batches
from lexci.core.errors import LexciError
from lexci.core.job import Report
from lexci.data.postprocess.n_step import n_step_batch
from lexci.storage.policies import load_policy
from tests.master.rig import SPEC, weight
from tests.processes import read_summary


def rows_of(uploads):
    return [(u.episode.id, step) for u in uploads for step in range(len(u.episode))]


def test_every_step_is_learned_once_and_the_budget_is_met_exactly(start, schedule):
    rig = start(training={"schedule": schedule, "given_batch_epochs": 0}, stop={"steps": 95})
    minion = rig.add()
    assert rig.train() == "steps"
    assert rig.learner.memory == rows_of(minion.uploads)
    assert rig.column("steps") == [20, 40, 60, 80, 95]
    assert rig.column("cycle") == [1, 2, 3, 4, 5]
    returns = [upload.episode.total_reward for upload in minion.uploads]
    assert rig.column("return_mean") == pytest.approx(np.reshape(returns, (5, 2)).mean(axis=1))
    summary = read_summary(rig.path)
    assert (summary["steps"], summary["episodes"], summary["updates"]) == (95, 10, 95)
    assert weight(load_policy(rig.path / "policies/best.lexci")) == 95


def test_a_dead_minions_share_goes_to_the_others_and_its_data_stays(start, schedule):
    rig = start(training={"schedule": schedule})
    doomed, other = rig.add("doomed", turns=2), rig.add("other")

    def script():
        if len(doomed.jobs) == 2 and doomed in rig.minions:
            doomed.die()

    assert rig.train(script) == "steps"
    assert (len(doomed.jobs), len(doomed.uploads)) == (2, 1)
    assert sorted(rig.learner.memory) == sorted(rows_of(doomed.uploads + other.uploads))
    assert rig.progress.steps == 100


def test_an_episode_longer_than_quota_slack_and_memory_makes_progress(start, schedule):
    slack = {"max_debt_steps": 0} if schedule == "stream" else {}
    rig = start(
        training={"schedule": schedule, "given_batch_epochs": 0, **slack},
        replay={"capacity": 64},
        stop={"steps": 900},
    )
    rig.add(length=300)
    assert rig.train() == "steps"
    assert (rig.progress.episodes, rig.learner.updates) == (3, 900)


@pytest.mark.parametrize(("ratio", "updates"), [(0.003, 1), (0.07, 28), (0.3, 120), (2.5, 1000)])
def test_a_fractional_ratio_carries_its_remainder_over(start, schedule, ratio, updates):
    training = {"schedule": schedule, "given_batch_epochs": 0, "updates_per_step": ratio}
    rig = start(training=training, stop={"steps": 400})
    rig.add(length=20)
    rig.train()
    assert (rig.learner.updates, rig.learner.given) == (updates, [])


def test_without_replay_updates_only_fresh_batches_are_trained_on(start, schedule):
    rig = start(training={"schedule": schedule, "given_batch_epochs": 3, "updates_per_step": 0})
    minion = rig.add(length=20)
    rig.train()
    assert (rig.learner.given, rig.learner.updates) == ([20] * 5, 15)
    assert weight(minion.assignments[-1].policy) > 0


def test_budgets_and_ratios_count_real_steps_and_no_relabelled_copies(start, schedule):
    def with_copies(upload, policy):
        batch = n_step_batch(upload.episode, SPEC, 0.98)
        copy = replace(batch, relabelled=np.ones(len(batch), bool))
        return replace(upload, batch=join_batches([batch, copy, copy, copy]))

    rig = start(training={"schedule": schedule, "given_batch_epochs": 0})
    rig.add(edit=with_copies)
    rig.train()
    assert (rig.progress.steps, rig.learner.updates, len(rig.learner.memory)) == (100, 100, 400)


def test_the_warm_up_ends_at_its_step_and_then_sigma_decays(start, schedule):
    noise = {"warmup_steps": 25, "sigma": 0.5, "final_sigma": 0.1, "decay_steps": 40}
    rig = start(training={"schedule": schedule}, exploration=noise, stop={"steps": 90})
    minion = rig.add()
    rig.train()
    assert [job.exploration.random_steps for job in minion.jobs] == [25, 15, 5, 0, 0, 0, 0, 0, 0]
    assert [job.exploration.sigma for job in minion.jobs] == pytest.approx(
        [0.5, 0.5, 0.5, 0.45, 0.35, 0.25, 0.15, 0.1, 0.1]
    )
    assert len({job.seed for job in minion.jobs}) == 9


def test_the_master_makes_the_n_step_batch_for_a_thin_minion(start):
    rig = start(algorithm={"gamma": 0.5}, postprocess={"n_step": 2}, stop={"steps": 3})
    rig.add(edit=lambda u, _: replace(u, episode=replace(u.episode, rewards=[1, 2, 4])))
    rig.train()
    assert rig.learner.rewards == [2, 4, 4]


def test_an_episode_with_a_nan_is_made_up_for_and_never_trained_on(start, schedule):
    def spoil_the_second(upload, policy):
        if len(minion.uploads) == 1:
            upload.episode.observations[3, 1] = np.nan

    rig = start(training={"schedule": schedule})
    minion = rig.add(edit=spoil_the_second)
    rig.train()
    assert rig.learner.memory == rows_of([minion.uploads[0], *minion.uploads[2:]])
    assert (rig.progress.steps, rig.progress.unused_steps) == (100, 10)
    assert minion.jobs[2].seed != minion.jobs[1].seed


@pytest.mark.parametrize("live", [True, False])
def test_what_the_operator_sets_aside_leaves_replay_and_the_trip_penalty(start, schedule, live):
    def bad_sensor_at_first(upload, policy):
        if not minion.uploads:
            upload.episode.rewards[:] = -1e9

    def set_aside():
        if rig.progress.steps >= 40:
            assert minion.jobs[-1].worst_reward == -1e9
            rig.episodes.set_aside([minion.uploads[0].episode.id], "bad sensor")
            return None if live else "interrupt"
        return None

    rig = start(training={"schedule": schedule})
    minion = last = rig.add(edit=bad_sensor_at_first)
    rig.train(lambda: None if rig.episodes.set_aside_count else set_aside())
    if not live:
        rig = start(training={"schedule": schedule})
        last = rig.add()
        rig.train()
    uploads = minion.uploads if live else minion.uploads + last.uploads
    assert rig.learner.memory == rows_of(uploads[1:])
    assert -1 < last.jobs[-1].worst_reward < 0


def test_an_episode_set_aside_before_the_learner_gets_it_is_made_up_for(start, schedule):
    def set_aside_the_third(upload, policy):
        if len(minion.uploads) == 2:
            rig.episodes.set_aside([upload.episode.id], "bad sensor")

    rig = start(training={"schedule": schedule})
    minion = rig.add(edit=set_aside_the_third, hardware=True)
    rig.train()
    assert rig.learner.memory == rows_of(minion.uploads[:2] + minion.uploads[3:])
    assert (rig.progress.steps, rig.progress.unused_steps) == (100, 10)


def test_a_diverged_learner_goes_back_and_publishes_nothing_of_it(start, schedule, caplog):
    rig = start(training={"schedule": schedule, "given_batch_epochs": 0})
    rig.learner.diverges = lambda: rig.learner.updates == 60
    minion = rig.add(length=20)
    rig.train()
    assert {weight(assignment.policy) for assignment in minion.assignments} <= {0, 20, 40, 60}
    assert weight(load_policy(rig.path)) == 80
    assert read_summary(rig.path)["divergences"] == 1
    assert "diverged (its weight is NaN) and went back" in caplog.text


def test_a_learner_that_keeps_diverging_fails_the_run(start, schedule):
    rig = start(training={"schedule": schedule}, stop={"steps": 10_000})
    rig.learner.diverges = lambda: True
    rig.add()
    with pytest.raises(LexciError, match=r"diverged 10 times in a row.*learning rates"):
        rig.train()


@pytest.mark.parametrize(("length", "steps"), [(10, 60), (15, 90), (70, 210)])
def test_the_run_stops_after_its_cycles(start, schedule, length, steps):
    rig = start(training={"schedule": schedule}, stop={"steps": None, "cycles": 3})
    rig.add(length=length)
    assert rig.train() == "cycles"
    assert (rig.column("cycle"), rig.progress.steps) == ([1, 2, 3], steps)


def test_the_run_stops_when_its_time_is_up_even_with_no_minion(start, schedule):
    rig = start(training={"schedule": schedule}, stop={"seconds": 0.05})
    assert rig.train() == "seconds"


def test_bench_hours_count_running_and_resetting_over_a_resume(start, schedule):
    settings = {"training": {"schedule": schedule}, "stop": {"steps": None, "bench_hours": 2}}
    report = Report(seconds={"running": 1200, "resetting": 600, "waiting": 7200, "faulted": 3600})
    rig = start(**settings)
    rig.add(edit=lambda *_: rig.roster.reported("a", report))
    assert rig.train(lambda: rig.run.bench_hours == 1 and "interrupt") == "interrupt"
    rig = start(**settings)
    minion = rig.add(edit=lambda *_: rig.roster.reported("a", report))
    assert (rig.train(), len(minion.uploads)) == ("bench_hours", 2)
    assert read_summary(rig.path)["bench_hours"] == pytest.approx(
        {"running": 4 / 3, "resetting": 2 / 3, "waiting": 8, "faulted": 4}
    )


def test_a_master_without_a_target_logs_the_sigma_of_its_jobs(start):
    rig = start(target={}, fleet={"minions": 0}, stop={"steps": 20})
    minion = rig.add()
    rig.train()
    assert rig.column("sigma") == [minion.jobs[0].exploration.sigma] == [0.2]


def test_each_fragment_of_one_job_counts_towards_the_return_unless_interrupted(start, schedule):
    def in_fragments(upload, policy):
        episode = replace(upload.episode, rewards=-np.ones(10))
        cut_off = replace(episode.part(0, 1), id="cut-off", cause="fault")
        for part in (cut_off, episode.part(0, 7)):
            rig.store(replace(upload, episode=part, completes_job=False))
        return replace(upload, episode=episode.part(7, 10))

    training = {"schedule": schedule, "fragment_steps": 7, "steps_per_cycle": 11}
    rig = start(training=training, stop={"steps": 11})
    rig.add(hardware=True, edit=in_fragments)
    rig.train()
    assert [rig.column(f"return_{name}") for name in ("min", "mean", "max")] == [[-7], [-5], [-3]]

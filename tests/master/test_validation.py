from dataclasses import replace

import numpy as np
import pytest

import lexci
from lexci.core.episode import Intervention
from lexci.storage.policies import load_policy
from tests.master.rig import weight

VALIDATION = {"every_steps": 40, "episodes": 3, "seed": 500}


def settings(schedule, **stop):
    training = {"schedule": schedule, "given_batch_epochs": 0}
    return {"training": training, "validation": VALIDATION, "stop": {"steps": 100, **stop}}


def scoring(changes=lambda updates, job: {}):
    """A validation episode's return is the number of updates behind its policy."""

    def edit(upload, policy):
        if upload.episode.kind != "validation":
            return None
        fields = {"rewards": [weight(policy)] + [0] * 9, **changes(weight(policy), upload.job)}
        return replace(upload, episode=replace(upload.episode, **fields))

    return edit


def test_a_round_pins_one_policy_has_fixed_seeds_and_is_never_trained_on(start, schedule):
    rig = start(**settings(schedule))
    minions = [rig.add("a", edit=scoring()), rig.add("b", edit=scoring(), turns=3)]
    rig.train()
    jobs = [job for minion in minions for job in minion.jobs if job.key.kind == "validation"]
    versions = rig.column("policy_version", "validation.csv")
    assert sorted((job.policy_version, job.seed) for job in jobs) == [
        (version, seed) for version in versions for seed in (500, 501, 502)
    ]
    assert {(job.exploration.kind, job.exploration.random_steps) for job in jobs} == {("none", 0)}
    assert set(rig.column("return_std", "validation.csv")) == {0}
    assert rig.column("return_mean", "validation.csv") == rig.column("updates", "validation.csv")
    assert [steps // 20 for steps in rig.column("steps", "validation.csv")] == [2, 4, 5]
    assert len(rig.learner.memory) == 100


def test_an_interrupted_episode_never_scores_and_is_run_again(start, schedule):
    cut = set()

    def cut_once(updates, job):
        first = job.key not in cut
        cut.add(job.key)
        return {"cause": "fault", "rewards": [1e6] * 10} if first else {}

    rig = start(**settings(schedule))
    minion = rig.add(edit=scoring(cut_once))
    rig.train()
    assert rig.column("return_max", "validation.csv") == [40, 80, 100]
    seeds = [job.seed for job in minion.jobs if job.key.kind == "validation"]
    assert sorted(seeds) == [500] * 6 + [501] * 6 + [502] * 6


@pytest.mark.parametrize(
    "harm",
    [
        {"cause": "trip", "terminated": True, "truncated": False},
        {"interventions": np.full(10, Intervention.TAKEN_OVER, np.uint8)},
    ],
)
def test_a_round_with_a_trip_or_a_takeover_is_never_best_nor_a_goal(start, schedule, harm):
    rig = start(**settings(schedule, validation_return=50))
    rig.add(edit=scoring(lambda updates, job: harm if updates > 50 and job.key.slot == 1 else {}))
    assert rig.train() == "steps"
    assert rig.progress.best_validation_return == 40
    assert weight(load_policy(rig.path / "policies/best.lexci")) == 40
    assert weight(load_policy(rig.path / "policies/latest.lexci")) == 100


def test_the_run_stops_at_the_validation_return(start, schedule):
    rig = start(**settings(schedule, steps=1000, validation_return=80))
    rig.add(edit=scoring())
    assert rig.train() == "validation_return"
    assert rig.column("return_mean", "validation.csv") == [40, 80]


def test_the_run_stops_at_the_success_rate(start, schedule):
    def success(updates, job):
        return {"aux": {"is_success": np.full(10, job.key.slot < updates // 40)}}

    rig = start(**settings(schedule, steps=1000, validation_success_rate=0.6))
    rig.add(edit=scoring(success))
    assert rig.train() == "validation_success_rate"
    assert rig.column("success_rate", "validation.csv") == pytest.approx([1 / 3, 2 / 3])


def test_a_success_rate_that_the_target_does_not_report_stops_nothing_and_is_named(start, caplog):
    rig = start(**settings("cycles", validation_success_rate=0.0, steps=80))
    rig.add()
    assert rig.train() == "steps"
    assert "has no is_success" in caplog.text


def test_a_run_that_finishes_before_any_round_still_has_a_best_policy(start):
    rig = start(validation={"every_steps": 10**6})
    rig.add()
    rig.train(lambda: "seconds" if rig.progress.cycles else None)
    assert lexci.load_policy(rig.path / "policies/best.lexci").version == 2


def test_a_resume_without_validation_leaves_the_best_policy_as_it_is(start):
    rig = start(**settings("cycles", steps=40))
    rig.add(edit=scoring())
    rig.train()
    rig = start(**settings("cycles", steps=80) | {"validation": None})
    rig.add()
    rig.train()
    assert weight(load_policy(rig.path / "policies/latest.lexci")) == 80
    assert weight(load_policy(rig.path / "policies/best.lexci")) == 40
    assert rig.progress.best_validation_return == 40

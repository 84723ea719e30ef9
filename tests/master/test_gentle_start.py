"""Who acts before a learned policy does, how strongly it is excited, and the verdict."""

import logging
from dataclasses import replace

import pytest

from lexci.cli.verdict import bad_news
from lexci.core.errors import UsageError
from lexci.core.learner import Advice
from tests.master.rig import FakeLearner, make_config, weight
from tests.processes import read_summary

HELD = {"kind": "held", "warmup_steps": 0}
OWN = {"controller": "bench:Pid"}
VALIDATION = {"every_steps": 20, "episodes": 2}


class Cautious(FakeLearner):
    def __init__(self, passes=lambda updates: False):
        super().__init__()
        self._passes = passes

    def advice(self):
        if self._passes(self.updates):
            return Advice(excitation=0.015)
        return Advice(f"its model is off by {1000 - self.updates}")


def scored(baseline, policy):
    def edit(upload, _):
        rewards = 0 * upload.episode.rewards + (baseline if upload.job.baseline else policy)
        return replace(upload, episode=replace(upload.episode, rewards=rewards))

    return edit


def training(minion):
    return [job for job in minion.jobs if job.key.kind == "training"]


def test_the_baseline_is_scored_first_and_explored_around(start, schedule):
    sections = {"training": {"schedule": schedule}, "exploration": {"warmup_steps": 30}}
    rig = start(baseline=OWN, validation=VALIDATION, **sections)
    minion = rig.add(edit=scored(-1, -2))
    rig.train()
    rounds = [job for job in minion.jobs if job.key.kind == "validation"]
    assert minion.jobs[:2] == rounds[:2]
    assert [bool(job.baseline) for job in rounds] == [True] * 2 + [False] * (len(rounds) - 2)
    assert [job.seed for job in rounds[:2]] == [job.seed for job in rounds[2:4]]
    acting = [(bool(job.baseline), job.exploration.kind) for job in training(minion)]
    assert acting == [(True, "held")] * 3 + [(False, "gaussian")] * 7
    assert {job.exploration.random_steps for job in minion.jobs} == {0}
    assert max(job.exploration.sigma for job in training(minion)[:3]) == 0.03

    summary = read_summary(rig.path)
    assert (summary["baseline"]["return"], summary["baseline"]["beaten"]) == (-10, False)
    assert summary["best_validation_return"] == -20
    assert set(rig.column("return_mean", "validation.csv")) == {-20}
    assert weight(rig.folder.load_best()) > 0
    assert "does not beat the baseline: a return of -20 against -10" in bad_news(summary)


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ({}, False),
        ({"baseline": {"controller": "bench:New"}}, True),
        ({"parameters": {"a": 1}}, True),
    ],
)
def test_a_resume_scores_the_baseline_again_only_after_a_change(start, change, again):
    sections = {"baseline": OWN, "validation": VALIDATION}
    rig = start(**sections, stop={"steps": 20})
    rig.add(edit=scored(-1, -2))
    rig.train()
    rig = start(**sections | change, stop={"steps": 40})
    rig.add(edit=scored(-3, -2))
    rig.train()
    verdict = read_summary(rig.path)["baseline"]
    assert (verdict["return"], verdict["beaten"]) == ((-30, True) if again else (-10, False))


def test_only_policies_without_an_objection_reach_the_bench(start, schedule, caplog):
    caplog.set_level(logging.INFO, "lexci.master.evaluation.clearance")
    learner = Cautious(lambda updates: 40 <= updates < 50)
    timing = {"schedule": schedule, "max_debt_steps": 0 if schedule == "stream" else 200}
    rig = start(learner=learner, exploration=HELD, validation=VALIDATION, training=timing)
    minion = rig.add()
    rig.train()
    alone = [each for each in minion.assignments if each.job.exploration.ramp_steps]
    others = minion.assignments[len(alone) :]
    assert {weight(each.policy) for each in alone} == {0}
    assert len(alone) >= 4
    assert len({weight(each.policy) for each in others}) == 1
    assert 40 <= weight(others[0].policy) < 50
    assert {job.exploration.sigma for job in training(minion)[len(alone) :]} == {0.015}
    assert len(rig.column("round", "validation.csv")) == 1
    assert [("fit for the bench yet" in m, "keeps the last" in m) for m in caplog.messages] == [
        (True, False),
        (False, False),
        (False, True),
    ]
    assert read_summary(rig.path)["objection"].startswith("its model is off by")


def test_a_learner_that_always_objects_leaves_no_policy(start, schedule):
    sections = {"exploration": HELD, "validation": VALIDATION, "training": {"schedule": schedule}}
    rig = start(learner=Cautious(), **sections)
    minion = rig.add()
    rig.train()
    assert training(minion) == minion.jobs
    assert not list((rig.path / "policies").iterdir())
    assert "none is saved: its model is off" in bad_news(read_summary(rig.path))


def excitations(start, edit=None, **sections):
    rig = start(
        learner=Cautious(),
        exploration=HELD,
        training={"steps_per_cycle": 120},
        stop={"steps": 600},
        **sections,
    )
    minion = rig.add(length=120, edit=edit)
    rig.train()
    return [(job.exploration.first_sigma, job.exploration.sigma) for job in minion.jobs]


def test_excitation_grows_while_the_learner_objects(start):
    assert excitations(start) == [(0.02, 0.1), (0.1, 0.2), (0.2, 0.4), (0.4, 0.4), (0.4, 0.4)]


def test_excitation_stays_well_below_what_has_tripped(start):
    def edit(upload, _):
        ending = {"cause": "trip", "terminated": True, "truncated": False}
        ending = ending if upload.job.exploration.sigma > 0.15 else {}
        return replace(upload, episode=replace(upload.episode, **ending))

    assert [sigma for _, sigma in excitations(start, edit)] == [0.1, 0.2, 0.05, 0.1, 0.1]


def test_excitation_settles_where_a_signal_goes_most_of_its_way_to_a_limit(start):
    def edit(upload, _):
        observations = 0 * upload.episode.observations
        observations[50, 1] = 90 * upload.job.exploration.sigma
        return replace(upload, episode=replace(upload.episode, observations=observations))

    found = excitations(start, edit, safety={"observation_limits": {1: [None, 10]}})
    assert [sigma for _, sigma in found] == pytest.approx([0.1, *[7 / 90] * 4])


@pytest.mark.parametrize("updates", [10, 50])
def test_a_resume_gives_the_jobs_of_a_run_that_was_never_killed(start, updates):
    def begin(folder):
        learner = Cautious(lambda updates: 40 <= updates < 55)
        learner.updates_at_a_time = 5
        sections = {"exploration": HELD, "baseline": OWN, "validation": VALIDATION}
        rig = start(folder, learner=learner, checkpoints={"every_seconds": 1e-9}, **sections)
        return rig, rig.add()

    def course(*minions):
        work = (each for minion in minions for each in minion.assignments)
        return [(a.job.seed, a.job.exploration, a.job.baseline, weight(a.policy)) for a in work]

    whole, all_along = begin("whole")
    whole.train()
    killed, before = begin("killed")
    killed.kill_when(lambda: killed.learner.updates >= updates)
    resumed, after = begin("killed")
    resumed.train()
    assert course(before, after) == course(all_along)


def test_hardware_needs_no_gentle_default_stated():
    unstated = make_config(baseline=OWN, exploration={}, validation={}).unstated_for_hardware()
    assert unstated == ["validation.every_steps", "validation.episodes"]


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        ({"pid": "automatic"}, "baseline.pid must be auto, or such as"),
        ({"pid": {"flow": {"kq": 1}}}, "unknown key baseline.pid.flow.kq"),
        ({"pid": {"flow": {"kp": 1, "ki": -1}}}, "baseline.pid.flow.kp and ki and kd differ"),
        ({"pid": {"flow": {"kp": 1}}}, "baseline.pid needs task.track"),
        ({"pid": "auto", **OWN}, "are both set"),
    ],
)
def test_a_baseline_that_cannot_work_is_refused(baseline, message):
    with pytest.raises(UsageError, match=message):
        make_config(baseline=baseline)

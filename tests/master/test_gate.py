"""The gate, on a plant that pays for a high action, with a learner whose policies are scripted."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

import lexci
from benchmarks.learning.gate import sabotaged_run
from lexci.cli.view import render
from lexci.core.errors import UsageError
from lexci.core.layers import Dense
from lexci.master.evaluation.evidence import Evidence
from lexci.master.persistence.recordings import PREFILL
from lexci.master.serving.status import StatusMaker
from lexci.offline.source import as_upload
from lexci.wire.session_codec import decode_status, encode_status
from tests.master.rig import SPEC, FakeLearner, episode
from tests.processes import read_summary

CYCLE = 400


class Scripted(FakeLearner):
    """After n cycles its policy always gives `actions[n]`, or the last of them."""

    updates_at_a_time = CYCLE

    def __init__(self, *actions):
        super().__init__()
        self._actions = actions

    def policy(self, version=0):
        action = self._actions[min(self.updates // CYCLE, len(self._actions) - 1)]
        head = Dense(np.zeros((1, 2), np.float32), np.float32([action]), "linear")
        return super().policy(version).replace(heads={"mean": head})


def action(policy):
    return round(float(policy.heads["mean"].bias[0]), 2)


def plant(validation=lambda action: {}):
    def edit(upload, policy):
        made, chosen = upload.episode, action(policy)
        if made.kind == "validation":
            fields = {"rewards": np.full(len(made), chosen), **validation(chosen)}
        else:
            actions = episode(len(made), upload.job.seed).actions
            fields = {"actions": actions, "rewards": actions[:, 0] - 1}
        return replace(upload, episode=replace(made, **fields))

    return edit


def settings(schedule, cycles, gate=(), **sections):
    training = {"schedule": schedule, "given_batch_epochs": 0, "steps_per_cycle": CYCLE}
    if schedule == "stream":
        training["max_debt_steps"] = 0
    return {
        "training": training,
        "algorithm": {"gamma": 0.8},
        "gate": {"steps": 400, **dict(gate)},
        "stop": {"steps": cycles * CYCLE},
        **sections,
    }


def ran(minion, kind="training"):
    return [action(a.policy) for a in minion.assignments if a.job.key.kind == kind]


def test_a_clearly_worse_policy_reaches_no_minion(start, schedule):
    validation = {"every_steps": CYCLE, "episodes": 1}
    rig = start(
        learner=Scripted(0.1, 0.3, -0.9, 0.5, -0.8), **settings(schedule, 4, validation=validation)
    )
    minion = rig.add(length=CYCLE, edit=plant())
    rig.train()
    assert ran(minion) == [0.1, 0.3, 0.3, 0.5]
    assert ran(minion, "validation") == [0.3, 0.5]  # and none twice
    assert rig.column("held_back") == [0, 1, 0, 1]
    exact = np.array([0.2, -1.2, 0.2, -1.3]) * sum(0.8**t for t in range(16))
    np.testing.assert_allclose(rig.column("gate_gain"), exact, rtol=0.02)
    assert action(lexci.load_policy(rig.path / "policies/latest.lexci")) == 0.5
    assert read_summary(rig.path)["gate_decisions"] == {
        "held_back": 2,
        "overruled": 0,
        "rolled_back": 0,
    }
    status = StatusMaker(rig.config, rig.path, "", rig.board, rig.roster, rig.intake)
    status.watch(rig.run, rig.schedule)
    with (console := Console()).capture() as shown:
        console.print(render(decode_status(encode_status(status.now())), console))
    assert "gate: holding back, 1 of at most 5 (2 held back" in shown.get()


def test_a_policy_within_the_margin_passes(start):
    rig = start(learner=Scripted(0.5, 0.4, -0.5), **settings("cycles", 2, {"margin": 1}))
    rig.add(length=CYCLE, edit=plant())
    rig.train()
    assert rig.column("held_back") == [0, 1]


def test_when_its_patience_is_out_it_lets_a_policy_through(start, schedule, caplog):
    rig = start(learner=Scripted(0.5, -0.5), **settings(schedule, 5, {"patience": 2}))
    minion = rig.add(length=CYCLE, edit=plant())
    assert rig.train() == "steps"
    assert ran(minion) == [0.5, 0.5, 0.5, -0.5, -0.5]
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert "although it scores worse: gate.patience has run out" in warning
    assert "2 held back, 1 let through although worse" in rig.agent.gate.describe()


def test_with_too_few_steps_to_judge_by_it_lets_a_policy_through(start):
    sections = settings("cycles", 1) | {"stop": {"cycles": 1}}
    sections["training"] |= {"steps_per_cycle": 100, "updates_per_step": 4}
    rig = start(learner=Scripted(0.5, -0.5), **sections)
    rig.add(length=100, edit=plant())
    rig.train()
    assert (rig.column("held_back"), rig.column("gate_gain")) == ([0], [None])


def test_recordings_let_it_judge_from_the_first_policy_on(start):
    logs = [episode(1000, seed) for seed in range(3)]
    uploads = [as_upload(replace(e, rewards=e.actions[:, 0])) for e in logs]
    rig = start(**settings("cycles", 1))
    rig.add(length=CYCLE)
    rig.train()
    rig.folder.recordings.save(SPEC, {PREFILL: uploads})
    evidence = Evidence(900, 0.8, rig.agent.trainer, 0)
    found = evidence.episodes(np.random.default_rng(0))
    assert [len(part) for part in found] == [CYCLE, 200, 200, 100]
    assert {part.id for part in found[1:]} <= {e.id for e in logs}


def test_it_scores_on_a_bounded_number_of_steps_that_are_not_set_aside(start):
    rig = start(**settings("cycles", 3))
    minion = rig.add(length=50)
    rig.train()
    ids = [upload.episode.id for upload in minion.uploads]
    rig.episodes.set_aside(ids[-1:], "a loose sensor")
    evidence = Evidence(400, 0.8, rig.agent.trainer, 0)
    found = [part.id for part in evidence.episodes(np.random.default_rng(0))]
    assert found[:4] == ids[-2:-6:-1] and len(set(found) - {ids[-1]}) == len(found) == 8


FLAWS = {
    "return": {"rewards": np.full(CYCLE, -5.0)},
    "trip": {"terminated": True, "truncated": False, "cause": "trip", "penalty": 1.0},
}


def flawed(start, schedule, flaw="trip"):
    """The training data hides what is wrong with 0.6."""
    validation = {"every_steps": CYCLE, "episodes": 1}
    sections = settings(schedule, 6, validation=validation, checkpoints={"every_seconds": 0})
    rig = start(learner=Scripted(0.1, 0.3, 0.6, 0.2, 0.1, 0.4), **sections)
    return rig, rig.add(length=CYCLE, edit=plant(lambda a: FLAWS[flaw] if a == 0.6 else {}))


@pytest.mark.parametrize("flaw", FLAWS)
def test_after_a_failed_validation_the_best_policy_is_back(start, schedule, flaw):
    rig, minion = flawed(start, schedule, flaw)
    rig.train()
    # Under stream, training does not wait for the round.
    assert ran(minion) == [0.1, 0.3, 0.6 if schedule == "stream" else 0.3, 0.3, 0.3, 0.4]
    assert ran(minion, "validation") == [0.3, 0.6, 0.4, 0.4]
    assert rig.column("rolled_back", "validation.csv") == [0, 1, 0, 0]
    keys = [job.key for job in minion.jobs]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("cycles", [2, 4])
def test_a_resume_finds_the_gate_as_it_was(start, schedule, cycles):
    rig, first = flawed(start, schedule)
    rig.kill_when(
        lambda: rig.progress.cycles == cycles and len(first.uploads) > cycles + (cycles > 1)
    )
    rig, second = flawed(start, schedule)
    rig.train()
    assert 0.2 not in ran(second) and ran(second)[-2:] == [0.3, 0.4]
    assert rig.column("held_back") == [0, 0, 1, 1, 0, 0]
    assert rig.agent.gate.counts() == {"held_back": 2, "overruled": 0, "rolled_back": 1}
    assert min(j.policy_version for j in second.jobs) > max(j.policy_version for j in first.jobs)


def test_turned_on_for_a_resume_it_rolls_back_to_the_best_from_before(start):
    for cycles, gate in ((1, {"gate": None}), (3, {})):
        sections = settings("cycles", cycles, validation={"every_steps": CYCLE, "episodes": 1})
        rig = start(learner=Scripted(0.1, 0.3, 0.6), **sections | gate)
        minion = rig.add(length=CYCLE, edit=plant(lambda a: FLAWS["return"] if a == 0.6 else {}))
        rig.train()
    assert rig.column("rolled_back", "validation.csv")[:2] == [None, 1]
    assert ran(minion) == [0.3, 0.3]


def test_its_scores_do_not_depend_on_the_minions(start, tmp_path):
    scores = []
    for count in (1, 3):
        rig = start(learner=Scripted(0, 0.3, -0.2, 0.1), folder=str(count), **settings("cycles", 3))
        for number in range(count):
            rig.add(str(number), length=40, turns=3 - number)
        rig.train()
        scores.append(rig.column("gate_gain"))
    assert scores[0] == scores[1] and all(scores[0])


def test_under_stream_hardware_leaves_the_learner_time_between_two_scorings(start, monkeypatch):
    monkeypatch.setattr("lexci.master.evaluation.gate._REST", 1e9)
    rig = start(learner=Scripted(0.1, 0.3, -0.5), **settings("stream", 4))
    minion = rig.add(length=CYCLE, hardware=True, edit=plant())
    rig.train()
    assert sum(held is not None for held in rig.column("held_back")) == 1
    assert -0.5 not in ran(minion)


class Members(Scripted):
    """An ensemble, each of whose members has a script."""

    @property
    def learner(self):
        return SimpleNamespace(members=[self._member(script) for script in self._actions])

    def _member(self, script):
        member = Scripted(*script)
        member.updates = self.updates
        return member


def ensemble(start, schedule, cycles, *scripts, trips=None):
    sections = settings(
        schedule,
        cycles,
        validation={"every_steps": CYCLE, "episodes": 2},
        ensemble={"members": len(scripts), "trial_episodes": 1},
        checkpoints={"every_seconds": 0},
    )
    rig = start(learner=Members(*scripts), **sections)
    flaws = {trips: FLAWS["trip"], 0.9: FLAWS["return"], 0.8: FLAWS["return"]}
    return rig, rig.add(length=CYCLE, edit=plant(lambda action: flaws.get(action, {})))


def on_bench(rig):
    return [action(each.policy) for each in rig.agent.on_bench]


def test_each_member_of_an_ensemble_is_held_against_its_own_last_policy(start, schedule):
    # Member 0's 0.0 is worse than all of member 1's, yet better than its own before.
    rig, minion = ensemble(start, schedule, 3, (-0.6, -0.5, 0.0, 0.1), (0.5, 0.6, -0.3, -0.4))
    rig.train()
    assert rig.column("held_back") == [0, 1, 1]
    exact = np.array([0.1, -0.9, -1.0]) * sum(0.8**t for t in range(16))
    np.testing.assert_allclose(rig.column("gate_gain"), exact, rtol=0.03)
    assert not {-0.3, -0.4} & {*ran(minion), *ran(minion, "validation")}
    assert ran(minion, "validation")[:6] == [-0.5, 0.6, 0.6, 0.0, 0.6, 0.6]
    assert action(lexci.load_policy(rig.path / "policies/best.lexci")) == 0.6
    assert len({job.key for job in minion.jobs}) == len(minion.jobs)


def test_a_member_that_trips_in_its_trial_gets_the_best_policy_also_after_a_resume(start):
    scripts = (0.1, 0.2, -0.6), (0.3, 0.4, 0.1), (0.0, 0.5, 0.7)
    rig, _ = ensemble(start, "cycles", 1, *scripts, trips=0.5)
    rig.train()
    assert rig.column("rolled_back", "validation.csv") == [1]
    assert on_bench(rig) == [0.2, 0.4, 0.4]
    rig, minion = ensemble(start, "cycles", 2, *scripts)
    assert on_bench(rig) == [0.2, 0.4, 0.4]
    assert [each.on_probation for each in rig.agent.on_bench] == [False, False, True]
    rig.train()
    assert on_bench(rig) == [0.2, 0.4, 0.7]
    assert ran(minion, "validation") == [0.2, 0.4, 0.7, 0.7]


def test_when_the_winner_of_a_trial_fails_every_member_gets_the_best_policy(start):
    rig, _ = ensemble(start, "cycles", 2, (0.1, 0.2, 0.8), (0.3, 0.4, 0.9))
    rig.train()
    assert rig.column("rolled_back", "validation.csv") == [0, 2]
    assert on_bench(rig) == [0.4, 0.4]
    assert action(lexci.load_policy(rig.path / "policies/latest.lexci")) == 0.4


def test_offline_there_is_no_bench_to_guard(tmp_path):
    sections = {"training": {"schedule": "offline"}, "recordings": {"prefill": [str(tmp_path)]}}
    with pytest.raises(UsageError, match="gate has no bench"):
        lexci.train({**sections, "gate": {}}, tmp_path / "run")


def test_a_sabotaged_pendulum_policy_is_held_back_in_a_real_run(tmp_path):
    rows = sabotaged_run(tmp_path / "run", {"stop.cycles": 9}, [8])
    assert rows["held_back"][7] == 1 and rows["gate_gain"][7] < -30
    versions = [episode.policy_version for episode in lexci.load_episodes(tmp_path / "run")]
    assert versions[8] == versions[7] > 3

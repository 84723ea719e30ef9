"""Held excitation, and the controllers that act in place of a policy."""

from dataclasses import replace

import numpy as np
import pytest

from lexci.core.episode import join_fragments
from lexci.core.job import Assignment, Baseline, Exploration, Wave
from lexci.core.loop_state import input_places
from lexci.core.pid import PidController, PidLoop
from lexci.master.baseline import standby_policy
from lexci.storage.policies import save_policy
from lexci.wire import codec
from tests.minion.fakes import HIGH, LOW, Counter, Rig, make_job, make_policy

HERE = "tests.minion.test_baseline"
MIDDLE, HALF = (HIGH + LOW) / 2, (HIGH - LOW) / 2
HELD = Exploration("held", 0.05)
OWN = Baseline("controller")


def tracking(reference=3.0, **sections):
    task = {"track": {0: {"reference": reference, "tolerance": 1}}}
    return Rig(Counter(), task=task, **sections)


class Ramp:
    def reset(self):
        self.steps = 0

    def act(self, observation, reference):
        self.steps += 1
        return [3000 + 100 * self.steps + reference[0]]


RAMP = Ramp()


def too_much(observation):
    return 1e6


def test_held_noise_has_its_sigma_its_ramp_and_its_chance_of_a_new_value():
    rig = Rig(Counter(action_shape=(2,)), steps=2000)
    rig.policy = standby_policy(rig.config, rig.spec)
    ramped = replace(HELD, first_sigma=0.01, ramp_steps=100)
    episodes = rig.run(make_job(exploration=HELD), make_job(exploration=ramped))
    plain, growing = ((episode.actions - MIDDLE) / HALF for episode in episodes)
    changes = np.diff(plain, axis=0) != 0
    assert plain.std() == pytest.approx(0.05, rel=0.1)
    assert changes.mean() == pytest.approx(0.25, abs=0.02)
    assert changes.all(axis=1).mean() == pytest.approx(0.25**2, abs=0.02)
    share = np.minimum(0.2 + 0.008 * np.arange(2000), 1)[:, None]
    np.testing.assert_allclose(growing, share * plain, atol=1e-6)
    assert episodes[0].log_likelihoods is None


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("rate", [None, 900])
def test_a_policy_remembers_the_actions_that_it_would_have_had_without_noise(delay, rate):
    safety = {"rest_action": 2500, "action_rate": rate}
    rig = tracking(safety=safety, realtime={"action_delay": delay}, baseline={})
    rig.policy = standby_policy(rig.config, rig.spec)
    rig.policy.heads["mean"].bias[:] = 0.98  # so that the bound clips the noise too
    calm, excited = rig.run(make_job(), make_job(exploration=Exploration("held", 0.9)))
    newest = input_places(rig.spec).actions[0] - rig.spec.observation_size
    assert np.abs(excited.actions - calm.actions).max() > 10
    np.testing.assert_array_equal(excited.context[1:, newest], calm.actions)


def test_each_copy_of_a_vector_has_the_noise_that_it_would_have_alone():
    jobs = [make_job(slot, exploration=HELD) for slot in range(2)]
    factory = {"factory": "tests.minion.fakes:Counter"}
    alone, vector = (Rig(Counter(), options=factory | more) for more in ({}, {"copies": 2}))
    together = vector.run(Wave(tuple(Assignment(job, alone.policy) for job in jobs)))
    for ours, theirs in zip(together, alone.run(*jobs), strict=True):
        np.testing.assert_allclose(ours.actions, theirs.actions, rtol=1e-6)


def test_a_pid_follows_its_equations_from_the_rest_action():
    rig = tracking(safety={"rest_action": 3000})
    job = make_job(baseline=Baseline("pid", (PidLoop(0, 0, kp=10, ki=20, kd=10),)))
    assert codec.decode_job(codec.encode_job(job)).baseline == job.baseline
    (episode,) = rig.run(job)
    # The signal rises by 10 a second, and the derivative's filter time is one step.
    errors, slopes = 3.0 - np.arange(10), 10 * (1 - 0.5 ** np.arange(10))
    integrals = 20 * 0.1 * (np.cumsum(errors) - errors)
    np.testing.assert_allclose(episode.actions[:, 0], 3000 + 10 * errors + integrals - 10 * slopes)


def test_a_pid_leaves_its_bound_as_soon_as_the_error_turns():
    pid = PidController(tracking().spec, [PidLoop(0, 0, kp=100, ki=1000)])
    outputs = [pid(np.zeros(2), np.array([error]))[0] for error in [1.0] * 500 + [-1.0]]
    assert outputs[-2:] == [HIGH, pytest.approx(HIGH - 100)]


@pytest.mark.parametrize("name", ["Ramp", "RAMP"])
def test_the_configs_controller_gets_made_references_and_goes_on_across_fragments(name):
    rig = tracking(7.0, baseline={"controller": f"{HERE}:{name}"})
    parts = rig.run(*(make_job(slot, baseline=OWN, fragment_steps=5) for slot in range(3)))
    assert join_fragments(parts[:2]).actions[:, 0].tolist() == list(range(3107, 4107, 100))
    assert parts[2].actions[0] == 3107


def test_the_guard_limits_a_baseline():
    safety = {"rest_action": 5700, "action_rate": 1000}
    rig = Rig(Counter(), steps=4, safety=safety, baseline={"controller": f"{HERE}:too_much"})
    (episode,) = rig.run(make_job(baseline=OWN))
    assert episode.actions[:, 0].tolist() == [5800, 5900, HIGH, HIGH]


def test_a_minion_without_that_controller_does_not_move():
    rig = Rig(Counter())
    assert rig.run(make_job(baseline=OWN)) == []
    assert "baseline.controller" in rig.fault.message
    assert "step" not in rig.target.calls


def test_a_policy_from_before_the_task_acts_as_it_did(tmp_path):
    loop = {"safety": {"rest_action": 3000, "action_rate": 5000}}
    old = Rig(Counter(), realtime={"observation_history": 2, "action_delay": 1}, **loop)
    save_policy(make_policy(old.spec), file := tmp_path / "old.lexci")
    new = tracking(baseline={"policy": str(file)}, realtime={"action_delay": 1}, **loop)
    new.policy = standby_policy(new.config, new.spec)
    (now,), (then,) = new.run(make_job()), old.run(make_job())
    np.testing.assert_allclose(now.actions, then.actions, rtol=1e-6)

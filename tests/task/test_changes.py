"""Steps that were recorded under one config, against a minion that runs under the other."""

from dataclasses import replace

import numpy as np
import pytest

from lexci.core.batch import UNMEASURED
from lexci.core.episode import join_fragments
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Baseline, Exploration
from lexci.core.loop_state import input_places
from lexci.data.postprocess.n_step import learned_actions
from lexci.offline.adaptation import Adaptation, Allowances
from lexci.offline.policies import adapted_policy
from lexci.storage.episodes import episode_file
from lexci.task.reward import reward_of
from tests.minion.fakes import make_job
from tests.task.test_recordings import logged, prefilled
from tests.task.test_running import SHOWN, STEPS, rig_of

HERE = __name__
STRICT = {"track": {"flow": {"reference": "setpoint", "tolerance": 0.5}}, "smoothness": 3}
STRICT |= {"keep": {"oil": [None, 104]}, "reward": f"{HERE}:power_change"}
NOISE = Exploration("held", 0.2)


def power_change(signals, before):
    return signals["power"] - 2 * before["power"] + signals["oil"]


def follow(observation):
    return [10 + observation[1] / 2]


def scripted(task, *jobs, **sections):
    """The same actions under any task."""
    rig = rig_of(task, baseline={"controller": f"{HERE}:follow"}, **sections)
    keys = {"exploration": NOISE, "baseline": Baseline("controller")}
    return rig, rig.run(*(replace(job, **keys) for job in jobs))


def test_fragments_get_the_rewards_and_the_context_that_the_new_task_would_have_recorded():
    jobs = [make_job(slot, seed=1, fragment_steps=4) for slot in range(3)]
    limits = {"safety": {"action_rate": 20, "rest_action": 10}}
    (old, parts), (new, live) = (scripted(task, *jobs, **limits) for task in (SHOWN, STRICT))
    adaptation = Adaptation(old.spec, new.spec, reward=reward_of(new.config, new.spec))
    adapted = [None]
    for part in parts:
        adapted.append(adaptation.episode(part, adapted[-1])[0])
    episode, expected = join_fragments(adapted[1:]), join_fragments(live)
    assert len(parts) == 3 and not np.allclose(join_fragments(parts).rewards, expected.rewards)
    np.testing.assert_allclose(episode.rewards, expected.rewards, rtol=1e-6)
    np.testing.assert_allclose(episode.context, expected.context, rtol=1e-5, atol=1e-5)


def without_oil(spec):
    (signal,) = spec.observations
    fewer = replace(signal, labels=("flow", "setpoint", "other"), units=("l/min", "", "K"))
    return replace(spec, observations=(fewer,))


@pytest.mark.parametrize("needs", [{}, {"keep": STRICT["keep"]}, {"reward": STRICT["reward"]}])
def test_a_missing_sensor_is_marked_and_no_reward_is_computed_from_it(needs):
    old, (episode,) = scripted(SHOWN, make_job())
    new = rig_of(SHOWN | needs, options={"observation_names": ["flow", "setpoint", "oil [bar]"]})
    reward = reward_of(new.config, new.spec)
    adaptation = Adaptation(without_oil(old.spec), new.spec, None, reward, Allowances(True))
    if needs:
        with pytest.raises(DataError, match="the task needs oil, which it lacks"):
            adaptation.episode(episode)
    else:
        assert adaptation.episode(episode)[0].aux[UNMEASURED][0].tolist() == [False, False, True]


def test_a_run_without_a_task_takes_the_targets_own_rewards_from_one_with_a_task(tmp_path):
    rig, _ = scripted(STEPS, make_job())
    (file := tmp_path / "run.episodes").write_bytes(episode_file(rig.spec, rig.uploads))
    assert prefilled(rig_of({}), file).rewards.tolist() == [7] * 10


def residual(most, controller=f"{HERE}:follow"):
    return rig_of(SHOWN, options={"residual": {"controller": controller, "max_correction": most}})


def test_the_existing_controller_is_run_on_a_plain_log_to_tell_the_corrections(tmp_path):
    _, (live,) = scripted(SHOWN, make_job())
    rig = residual(40)
    episode = prefilled(rig, logged(tmp_path, live))
    expected = live.actions[:, 0] - (10 + 5 * np.arange(10))
    assert np.abs(expected).max() > 1
    np.testing.assert_allclose(learned_actions(episode, rig.spec)[:, 0], expected, atol=1e-5)
    newest = input_places(rig.spec).actions[0, 0] - rig.spec.observation_size
    np.testing.assert_allclose(episode.context[1:, newest], expected, atol=1e-5)
    with pytest.raises(UsageError, match=r"from the existing controller's, and max_correction is"):
        prefilled(residual(1e-3), tmp_path / "dataset")


def test_a_master_without_the_controllers_file_takes_the_logged_actions_and_says_so(
    tmp_path, caplog
):
    _, (live,) = scripted(SHOWN, make_job())
    rig = residual(40, f"{tmp_path}/at_the_bench.py:pid")
    episode = prefilled(rig, logged(tmp_path, live))
    np.testing.assert_allclose(episode.base_actions, live.actions)
    assert not learned_actions(episode, rig.spec).any()
    assert "its actions are taken to be the existing controller's" in caplog.text


@pytest.mark.parametrize("most", [3, 30])
def test_another_max_correction_keeps_the_corrections_that_had_an_effect(most):
    old, new = residual(6), residual(most)
    (given,) = old.run(make_job(exploration=Exploration("gaussian", 1.0)))
    felt = given.actions[:, 0] - given.base_actions[:, 0]
    episode, possible, _ = Adaptation(old.spec, new.spec).episode(given)
    assert np.abs(felt).max() == pytest.approx(6) and np.abs(felt).min() < 3
    assert possible.tolist() == (np.abs(felt) <= most).tolist()
    corrections = learned_actions(episode, new.spec)[possible, 0]
    np.testing.assert_allclose(corrections, felt[possible], atol=1e-5)


def tried(policy, **safety):
    rig = rig_of(SHOWN, safety=safety)
    rig.policy = adapted_policy(policy, rig.spec)
    return rig.spec, rig.run(make_job())[0]


def opening_wide(**safety):
    """It asks for the top of its range, whatever it sees."""
    policy = rig_of(SHOWN, safety=safety).policy
    head = policy.heads["mean"]
    return policy.replace(heads={"mean": replace(head, bias=head.bias + 20)})


def integrals(spec, episode):
    return episode.context[:, input_places(spec).integrals[0] - spec.observation_size]


def test_under_tighter_limits_the_guard_limits_the_policy_and_its_integral_stands_still():
    spec, episode = tried(opening_wide(), action_high=60, action_rate=20, rest_action=10)
    assert episode.actions[:, 0].tolist() == pytest.approx([20, 30, 40, 50, *[60] * 6])
    assert not integrals(spec, episode).any()


def test_under_wider_limits_the_policy_keeps_to_its_own_and_so_does_its_integral():
    policy = opening_wide(action_high=60, action_rate=20, rest_action=10)
    spec, episode = tried(policy, action_rate=100, rest_action=10)
    assert episode.actions[:, 0].tolist() == pytest.approx([20, 30, 40, 50, *[60] * 6])
    assert not integrals(spec, episode).any()

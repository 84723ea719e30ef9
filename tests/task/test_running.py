"""A task on each of the minion's runners, against numbers that are worked out here."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Tuple

from lexci.config.loader import load_config
from lexci.core.episode import join_fragments
from lexci.core.job import Assignment, Exploration, Wave
from lexci.core.loop_state import input_places
from lexci.core.objective import TRAVEL_COST
from lexci.core.spec import Loop
from lexci.task.reward import reward_of
from tests.minion.fakes import HERE, Counter, Rig, make_job

NAMES = {"observation_names": ["flow [l/min]", "setpoint", "oil"], "action_names": ["valve [%]"]}
SHOWN = {"track": {"flow": {"reference": "setpoint", "tolerance": 2}}}


class Pipe(gymnasium.Env):
    """The flow is half the valve's opening, the setpoint is ten times the step, and oil warms."""

    dt = 0.5
    observation_space = Box(-np.inf, np.inf, (3,), np.float32)
    action_space = Box(0, 100, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.array([5, 0, 100], np.float32), {}

    def step(self, action):
        self.steps += 1
        observation = np.array([action[0] / 2, 10 * self.steps, 100 + self.steps], np.float32)
        return observation, 7.0, False, False, {"power": 3.0 * self.steps}


def rig_of(task, target=None, options=(), **sections):
    return Rig(target or Pipe(), task=task, options=NAMES | dict(options), **sections)


def expected_rewards(episode, references, rest=None):
    valve = episode.actions[:, 0].astype(float)
    travel = np.abs(np.diff(valve, prepend=valve[0] if rest is None else rest))
    return -np.abs(episode.observations[1:, 0] - references.astype(float)) / 2 - 12 * travel / 100


def test_a_shown_reference_is_held_against_the_signal_after_the_step():
    rig = rig_of(SHOWN)
    (episode,) = rig.run(make_job())
    assert (rig.spec.loop.history, rig.spec.loop.action_history) == (8, 16)
    assert np.ptp(episode.actions) > 1
    np.testing.assert_allclose(episode.rewards, expected_rewards(episode, 10 * np.arange(10)))
    assert episode.aux["flow.reference"].tolist() == list(range(0, 100, 10))
    assert episode.aux["target_reward"].tolist() == [7] * 10
    assert episode.aux["power"][-1] == 30
    rig.policy.reset()
    deployed = [rig.policy.act(observation) for observation in episode.observations[:-1]]
    np.testing.assert_allclose(deployed, episode.actions, rtol=1e-6)


def made(reference, **keys):
    return {"track": {"flow": {"reference": reference, "tolerance": 2}}, **keys}


STEPS = made({"steps": [20, 40], "hold_seconds": [1, 1.5]})


def test_a_made_reference_is_recorded_and_a_deployed_policy_acts_alike_on_it():
    rig = rig_of(STEPS, safety={"rest_action": 10})
    first, again, other = rig.run(make_job(seed=1), make_job(1, seed=1), make_job(2, seed=2))
    references = first.aux["flow.reference"]
    assert np.ptp(references) > 0
    assert references.tolist() == again.aux["flow.reference"].tolist()
    assert references.tolist() != other.aux["flow.reference"].tolist()
    np.testing.assert_allclose(first.rewards, expected_rewards(first, references, rest=10))
    rig.policy.reset()
    steps = zip(first.observations, references, strict=False)
    deployed = [rig.policy.act(observation, reference=each) for observation, each in steps]
    np.testing.assert_allclose(deployed, first.actions, rtol=1e-6)


def test_references_rewards_and_integrals_go_on_across_fragments():
    (whole,) = rig_of(STEPS, steps=12).run(make_job(seed=1))
    jobs = [make_job(slot, seed=1 + slot, fragment_steps=4) for slot in range(3)]
    joined = join_fragments(rig_of(STEPS, steps=12).run(*jobs))
    np.testing.assert_array_equal(joined.rewards, whole.rewards)
    np.testing.assert_array_equal(joined.context, whole.context)


@pytest.mark.parametrize(
    ("keep", "prices"),
    [
        ([None, 108], [0] * 8 + [10 + 10 / 1.08, 10 + 20 / 1.08]),  # 1% of 108
        ([103, 153], [10 + 20 / 0.5, 10 + 10 / 0.5] + [0] * 8),  # 1% of the width
    ],
)
def test_a_step_outside_keep_has_a_price_that_grows_with_the_distance(keep, prices):
    (episode,) = rig_of({**SHOWN, "keep": {"oil": keep}}).run(make_job())
    expected = expected_rewards(episode, 10 * np.arange(10)) - prices
    np.testing.assert_allclose(episode.rewards, expected)


def by_name(signals, before):
    warming = signals["oil"] - before["observation[2]"]
    return 1000 * warming + signals["power"] - before["power"] + signals["valve"] - before["action"]


def expected_by_name(episode):
    valve = episode.actions[:, 0].astype(float)
    return 1000 + np.array([0] + [3] * 9) + np.diff(valve, prepend=valve[0])


def test_a_reward_function_stands_alone_or_is_added_to_the_cost():
    function = {"reward": f"{__name__}:by_name"}
    rig = rig_of(function)
    (alone,) = rig.run(make_job())
    assert rig.spec.loop == Loop()
    np.testing.assert_allclose(alone.rewards, expected_by_name(alone))
    (both,) = rig_of(SHOWN | function).run(make_job())
    cost = expected_rewards(both, 10 * np.arange(10))
    np.testing.assert_allclose(both.rewards, cost + expected_by_name(both))


def test_a_recording_gives_the_very_same_rewards_again():
    rig = rig_of({**STEPS, "keep": {"oil": [0, 105]}, "reward": f"{__name__}:by_name"})
    (episode,) = rig.run(make_job())
    again = reward_of(rig.config, rig.spec).rescored(replace(episode, rewards=np.zeros(10)))
    np.testing.assert_array_equal(again.rewards, episode.rewards)


def misspelt(signals):
    return signals["flw"]


def wordy(signals):
    return "good"


def not_finite(signals):
    return np.nan


@pytest.mark.parametrize(
    ("function", "message"),
    [("misspelt", "did you mean flow"), ("wordy", "not one number"), ("not_finite", "is nan")],
)
def test_a_bad_reward_function_is_a_fault_that_says_why(function, message):
    rig = rig_of({"reward": f"{__name__}:{function}"})
    rig.run(make_job())
    assert message in rig.fault.message
    assert rig.target.steps == 1


def vector_of_pipes(num_envs):
    return gymnasium.vector.SyncVectorEnv([Pipe] * num_envs)


@pytest.mark.parametrize("task", [STEPS, {}])
@pytest.mark.parametrize(
    "target",
    [
        {"factory": f"{__name__}:Pipe"},
        {"factory": f"{__name__}:vector_of_pipes", "vectorized": True},
    ],
)
def test_copies_record_what_a_single_target_does(task, target):
    task = task | {"reward": f"{__name__}:by_name"}
    jobs = [make_job(slot) for slot in range(3)]
    options = {**NAMES, "simulator": True, "max_episode_steps": 10}
    singly = rig_of(task).run(*jobs)
    rig = rig_of(task)
    rig.config = load_config({"task": task, "target": {**options, **target, "copies": 3}})
    together = rig.run(Wave(tuple(Assignment(job, rig.policy) for job in jobs)))
    assert len(together) == 3
    for one, other in zip(singly, together, strict=True):
        np.testing.assert_allclose(other.rewards, one.rewards, rtol=1e-5)
        assert other.aux.keys() == one.aux.keys()


def test_a_residual_policy_remembers_its_correction():
    residual = {"controller": f"{HERE}:controller", "max_correction": 100}
    rig = Rig(
        Counter(),
        task={"track": {0: {"reference": 3, "tolerance": 1}}},
        options={"residual": residual},
    )
    (episode,) = rig.run(make_job(exploration=Exploration("gaussian", sigma=2.0)))
    remembered = episode.context[1:, input_places(rig.spec).actions[0, 0] - 2]
    assert np.abs(episode.own_actions).max() > 100
    np.testing.assert_allclose(remembered, episode.own_actions[:, 0].clip(-100, 100), atol=1e-3)


class Motor(gymnasium.Env):
    """Two currents that follow two voltages, in nested tuples."""

    observation_space = Tuple(
        [Box(-9, 9, (2,)), Dict({"wanted": Tuple([Box(-9, 9, (1,)), Box(-9, 9, (1,))])})]
    )
    action_space = Box(np.float32([-1, 0]), np.float32([1, 4]))

    def reset(self, *, seed=None, options=None):
        return self.step(np.zeros(2, np.float32))[0], {}

    def step(self, action):
        wanted = np.float32([1]), np.float32([2])
        return (action.copy(), {"wanted": wanted}), 0.0, False, False, {}


def test_several_signals_of_a_nested_tuple_are_tracked_with_several_actions():
    track = {
        "0[1]": {"reference": "1/wanted/1", "tolerance": 0.5},
        "0[0]": {"reference": 0.25, "tolerance": 0.1},
    }
    rig = Rig(Motor(), task={"track": track, "smoothness": 0.5})
    (episode,) = rig.run(make_job())
    assert list(episode.observations) == ["0", "1/wanted/0", "1/wanted/1"]
    volts = episode.actions.astype(float)
    error = (np.abs(volts[:, 1] - 2) / 0.5 + np.abs(volts[:, 0] - 0.25) / 0.1) / 2
    travel = (np.abs(np.diff(volts, axis=0, prepend=volts[:1])) / [2, 4]).mean(axis=1)
    np.testing.assert_allclose(episode.rewards, -error - 0.5 * TRAVEL_COST * travel)
    motor = Motor()
    observation = motor.reset()[0]
    rig.policy.reset()
    for applied in episode.actions:
        np.testing.assert_allclose(
            action := rig.policy.act(observation, reference=0.25), applied, 1e-5
        )
        observation = motor.step(action)[0]


@pytest.mark.parametrize(
    ("task", "sections", "message"),
    [
        (
            made(50, keep={"flow": [0, 45]}),
            {},
            "reaches 50, but task.keep holds flow within 0 to 45",
        ),
        (STEPS, {"safety": {"observation_limits": {0: [25, None]}}}, "reaches 20, but safety.obs"),
        (made({"file": "missing.csv", "column": "v"}), {}, "cannot read"),
    ],
)
def test_a_reference_that_the_bench_does_not_permit_moves_nothing(task, sections, message):
    rig = rig_of(task, **sections)
    assert rig.run(make_job()) == []
    assert rig.fault.usage
    assert message in rig.fault.message
    assert not hasattr(rig.target, "steps")

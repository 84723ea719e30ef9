import numpy as np
import pytest
from gymnasium import spaces

from lexci.core.errors import DataError
from lexci.core.layers import Dense
from lexci.core.loop_state import LoopState
from lexci.core.policy import Policy
from tests.fixtures.samples import OBSERVATION_SPACES, box, goal_spec, make_spec, random_policy

TEN = box(1, low=-10, high=10)


def linear(spec, weights, **changes):
    """With the action space TEN, it chooses the weighted sum of its input."""
    head = Dense(np.array([weights], np.float32), np.zeros(1, np.float32), "linear")
    scaling = {"input_mean": np.zeros(len(weights)), "input_scale": np.full(len(weights), 10.0)}
    parts = {"input_clip": np.inf, "trunk": (), "heads": {"mean": head}, **scaling, **changes}
    return Policy(spec=spec, version=0, **parts)


def run(policy, observations):
    return [round(policy.act([value]).item(), 4) for value in observations]


@pytest.mark.parametrize("name", ["flat", "matrix", "uint8", "nested"])
def test_a_physical_observation_gives_the_physical_action(name):
    space = OBSERVATION_SPACES[name]
    space.seed(0)
    policy = random_policy(make_spec(space, box(2, 1, low=2000, high=6000, dtype=np.float32)))
    (hidden,), head, observation = policy.trunk, policy.heads["mean"], space.sample()
    x = np.clip(
        (spaces.flatten(space, observation) - policy.input_mean) / policy.input_scale, -5, 5
    )
    unit = np.tanh(head.weight @ np.maximum(hidden.weight @ x + hidden.bias, 0) + head.bias)
    action = policy.act(observation)
    assert action.dtype == np.float32
    np.testing.assert_allclose(action, (4000 + 2000 * unit)[:, None], rtol=1e-5)


def test_a_small_signal_on_a_large_offset_keeps_its_precision():
    scaling = {"input_mean": np.array([101_325.0]), "input_scale": np.array([1e-2])}
    assert run(linear(make_spec(actions=TEN), [1], **scaling), [101_325.001]) == [1]


def test_history_starts_full_of_the_first_observation_and_again_after_reset():
    policy = linear(make_spec(actions=TEN, history=2), [0, 0, 1])
    assert run(policy, [1, 2, 3, 4, 5]) == [1, 1, 1, 2, 3]
    policy.reset()
    assert run(policy, [7, 8]) == [7, 7]


def test_a_delay_applies_the_rest_action_first():
    policy = linear(make_spec(actions=TEN, delay=2, rest_action=(-3.0,)), [1, 0, 0])
    assert run(policy, [1, 2, 30, 4, 5]) == [-3, -3, 1, 2, 10]


def test_a_rate_limit_starts_from_the_rest_action():
    policy = linear(make_spec(actions=TEN, max_change=(2.0,), rest_action=(1.0,)), [1, 0])
    assert run(policy, [6, 6, 6, -9]) == [3, 5, 6, 4]


def test_the_input_is_observation_history_waiting_actions_and_last_action():
    spec = goal_spec(history=2, delay=2, max_change=(9.0,), rest_action=(0.5,))
    state = LoopState(spec)
    for step in (1, 2, 3):
        observation = np.array([step, 100.0])
        state.input(observation)
        state.advance(observation, state.delay(np.array([step / 10])))
    assert state.input(np.array([4, 100.0])).tolist() == [4, 100, 3, 2, 0.2, 0.3, 0.1]
    assert spec.input_size == 7


def test_a_residual_policy_corrects_the_base_action_within_the_bounds():
    policy = linear(make_spec(actions=TEN, max_correction=(2.0,)), [1])
    assert policy.act([5], base_action=[3]) == pytest.approx(4)
    assert policy.act([5], base_action=9.5) == 10


@pytest.mark.parametrize(
    ("loop", "observation", "base"),
    [
        ({}, np.nan, None),
        ({}, 1, [0]),
        ({"max_correction": (1.0,)}, 1, None),
        ({"max_correction": (1.0,)}, 1, [np.nan]),
        ({"max_correction": (1.0,)}, 1, [1, 2]),
    ],
)
def test_no_action_comes_of_bad_input(loop, observation, base):
    with pytest.raises(DataError):
        linear(make_spec(**loop), [1]).act([observation], base)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_overflow_in_the_network_gives_no_action():
    with pytest.raises(DataError, match="not finite"):
        linear(make_spec(box(2)), [1, -1]).act([1e300, 1e300])


@pytest.mark.parametrize(
    ("weights", "changes", "message"),
    [
        ([np.nan], {}, "not finite"),
        ([1, 1], {}, "1 values"),
        ([1], {"input_scale": np.zeros(1)}, "above zero"),
        ([1], {"heads": {}}, "needs a mean head"),
        ([1], {"trunk": (Dense(np.ones((2, 1), "f4"), np.ones(2, "f4"), "relu"),)}, "2 inputs"),
    ],
)
def test_a_malformed_policy_cannot_be_made(weights, changes, message):
    with pytest.raises(DataError, match=message):
        linear(make_spec(), weights, **changes)

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from lexci.core import limits
from lexci.core.errors import DataError
from tests.fixtures.samples import OBSERVATION_SPACES, box, make_spec

MASKED = spaces.Dict({"action_mask": spaces.MultiBinary(3)})
BYTE = box(1, low=0, high=255, dtype=np.uint8)


@pytest.mark.parametrize("name", ["flat", "matrix", "uint8", "nested"])
def test_an_observation_is_flattened_as_gymnasium_does(name):
    space = OBSERVATION_SPACES[name]
    spec, observation = make_spec(space), space.sample()
    rows = {s.name: v[None] for s, v in zip(spec.observations, spec.read(observation), strict=True)}
    np.testing.assert_array_equal(spec.flatten(rows)[0], spaces.flatten(space, observation))


def test_discrete_signals_are_numbers_with_their_bounds():
    space = spaces.Dict({"a": spaces.Discrete(3, start=-1), "b": spaces.MultiDiscrete([2, 5])})
    a, b = make_spec(space).observations
    assert (a.low, a.high, b.high.tolist()) == (-1, 1, [1, 4])


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (box(2), [1.0], r"has shape \(1,\), not \(2,\)"),
        (box(2), "fast", "is not float64"),
        (BYTE, np.array([np.nan]), "is not uint8"),
        (BYTE, np.array([256]), "is not uint8"),
        (BYTE, np.array([-1.0]), "is not uint8"),
        (spaces.Discrete(3), None, "is not int64"),
        (spaces.Dict({"a": box(1)}), {"b": [1.0]}, "a dict with the key a"),
        (spaces.Dict({"a": box(1)}), [1.0], "a dict with the key a"),
    ],
)
def test_a_reading_that_does_not_fit_its_signal_is_refused(space, value, message):
    with pytest.raises(DataError, match=message):
        make_spec(space).read(value)


@pytest.mark.parametrize("value", [7, 7.0, [7], np.array([[7]])])
def test_a_single_value_may_come_in_any_shape(value):
    assert make_spec(BYTE).read(value)[0].tolist() == [7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"actions": spaces.Text(2)}, "a Box, Discrete, MultiDiscrete"),
        ({"actions": spaces.Discrete(1)}, "low < high"),
        ({"actions": spaces.Discrete(limits.ACTION_VALUES + 1)}, "the limit is 4,096"),
        ({"actions": spaces.Discrete(2), "max_correction": (1.0,)}, "no residual control"),
        ({"actions": spaces.Discrete(2), "delay": 1, "rest_action": (0.5,)}, "cannot be 0.5"),
        ({"actions": spaces.Discrete(2), "observations": MASKED}, "3 values, for 2 actions"),
        (
            {
                "actions": spaces.Discrete(3),
                "observations": MASKED,
                "delay": 1,
                "rest_action": (0,),
            },
            "after an action's delay",
        ),
        ({"actions": BYTE}, "floating point"),
        ({"actions": box(1)}, "finite bounds"),
        ({"actions": box(1, low=1, high=1)}, "low < high"),
        ({"actions": box(limits.ACTION_VALUES + 1, low=0, high=1)}, "the limit is 4,096"),
        ({"observations": spaces.Sequence(box(1))}, "use Box"),
        ({"history": limits.OBSERVATION_VALUES}, "the limit is"),
        ({"delay": 1}, "needs a rest action"),
        ({"max_correction": (0.0,)}, "above zero"),
        ({"max_correction": (1.0, 1.0)}, "1 finite values"),
    ],
)
def test_a_target_that_cannot_be_controlled_is_refused(arguments, message):
    with pytest.raises(DataError, match=message):
        make_spec(**arguments)


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (make_spec(box(2)), "observation.shape is (2,), not (1,)"),
        (make_spec(box(1, dtype=np.float32)), "observation.dtype is float32, not float64"),
        (make_spec(actions=box(1, low=-1, high=2, dtype="f4")), "action.high is [2.], not [1.]"),
        (make_spec(OBSERVATION_SPACES["dict"]), "the observation is a dict, not an array"),
        (replace(make_spec(), period=0.1), "period is 0.1, not None"),
        (make_spec(history=2), "history is 2, not 0"),
        (replace(make_spec(), action=replace(make_spec().action, labels=("fuel",))), None),
    ],
)
def test_a_difference_names_its_field(other, difference):
    assert make_spec().difference(other) == difference

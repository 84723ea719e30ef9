import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict, MultiDiscrete, Tuple

from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.core.spec import Loop
from lexci.targets.describing import describe_target
from lexci.task.naming import observation_limits
from tests.fixtures.samples import box

NAMES = ["x [mm]", "q[1]", "speed [rad/s]"]


class Plant(gymnasium.Env):
    observation_space = Dict({"place": box(2), "speed": box(1)})
    action_space = box(2, low=-1, high=1, dtype=np.float32)


def describe(attributes=None, target=None, **sections):
    config = load_config({"target": {"factory": "a:b", **(target or {})}, **sections})
    plant = Plant()
    vars(plant).update(attributes or {})
    return config, describe_target(config, gymnasium.Wrapper(plant))


def test_names_and_units_are_dealt_out_to_the_signals():
    place, speed = describe(target={"observation_names": NAMES})[1].observations
    assert (place.labels, place.units) == (("x", "q[1]"), ("mm", ""))
    assert (speed.labels, speed.units) == (("speed",), ("rad/s",))


def test_rounding_never_carries_a_bound_outwards():
    action = describe(safety={"action_low": [-0.1, 0.7], "action_high": 0.8})[1].action
    assert (action.low >= [-0.1, 0.7]).all()
    assert (action.high <= 0.8).all()
    np.testing.assert_allclose([action.low, action.high], [[-0.1, 0.7], [0.8, 0.8]], rtol=1e-6)
    assert (action.low.astype(np.float32) == action.low).all()


def test_the_config_can_bound_an_unbounded_action_space():
    _, spec = describe({"action_space": box(1)}, safety={"action_low": 0, "action_high": 24})
    assert (spec.action.low, spec.action.high) == (0, 24)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_largest_float_stands_for_no_bound(dtype):
    largest = np.finfo(dtype).max
    attributes = {"action_space": gymnasium.spaces.Box(-largest, largest, (1,), dtype)}
    for safety in ({}, {"action_low": 0}):
        with pytest.raises(UsageError, match=r"unbounded; set safety\.action_low"):
            describe(attributes, safety=safety)
    _, spec = describe(attributes, safety={"action_low": 0, "action_high": 24})
    assert (spec.action.low, spec.action.high) == (0, 24)


@pytest.mark.parametrize(("realtime", "period"), [({}, 0.5), ({"period": 0.25}, 0.25)])
def test_a_rate_for_each_second_becomes_a_change_for_each_step(realtime, period):
    _, spec = describe(
        {"dt": np.float32(0.5)},
        target={"residual": {"controller": "a:b", "max_correction": 0.1}},
        safety={"action_rate": [2, 4], "rest_action": -1},
        realtime={"action_delay": 2, "observation_history": 3, **realtime},
    )
    assert spec.period == period
    assert spec.loop == Loop(3, 2, (2 * period, 4 * period), (-1, -1), (0.1, 0.1))


@pytest.mark.parametrize("dt", ["today", -1, 0, np.nan, [0.1]])
def test_a_dt_that_is_no_time_step_is_no_period(dt):
    assert describe({"dt": dt})[1].period is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"safety": {"action_high": 2}}, "action_high must lie within the action space"),
        ({"safety": {"action_high": -1}}, "action_high leaves no room"),
        ({"safety": {"action_low": [0, 0, 0]}}, "has 3 values; give 1 or 2"),
        ({"safety": {"action_rate": 1, "rest_action": 0}}, "needs realtime.period"),
        ({"safety": {"rest_action": 0}}, "has no effect"),
        ({"safety": {"rest_action": 2}, "realtime": {"action_delay": 1}}, "within the action's"),
        ({"target": {"action_names": ["a", "a [V]"]}}, "needs 2 different names"),
        ({"attributes": {"action_space": box(1)}}, "unbounded; set safety.action_low"),
        (
            {"attributes": {"action_space": Tuple([MultiDiscrete([2])])}},
            "factory cannot be used: .*or a Dict of those",
        ),
        ({"attributes": {"observation_space": None}}, "without observation_space"),
    ],
)
def test_a_config_that_does_not_fit_the_target_names_its_key(arguments, message):
    with pytest.raises(UsageError, match=message):
        describe(**arguments)


def limits(stated, names=NAMES):
    described = describe(target={"observation_names": names}, safety={"observation_limits": stated})
    return [side.tolist() for side in observation_limits(*described)]


@pytest.mark.parametrize(
    ("name", "elements"),
    [("x", [0]), ("q[1]", [1]), ("place", [0, 1]), ("place[1]", [1]), ("speed", [2]), (2, [2])],
)
def test_a_limit_guards_just_what_it_names(name, elements):
    high = [5 if element in elements else np.inf for element in range(3)]
    assert limits({name: [None, 5]}) == [[-np.inf] * 3, high]


def test_of_two_limits_on_a_value_the_tighter_side_holds():
    assert limits({"x": [-1, 9], "place": [-5, 5]}) == [[-1, -5, -np.inf], [5, 5, np.inf]]


@pytest.mark.parametrize(
    ("stated", "names", "message"),
    [
        ({"sped": [0, 1]}, NAMES, "did you mean speed"),
        ({3: [0, 1]}, NAMES, "an index below 3"),
        ({"place[2]": [0, 1]}, NAMES, "is no observation"),
        ({"speed": [0, 1]}, ["speed", "b", "c"], "names two things"),
        ({"x": [0, 1], "place": [2, 3]}, NAMES, "leave no value"),
    ],
)
def test_a_limit_that_might_guard_the_wrong_value_is_refused(stated, names, message):
    with pytest.raises(UsageError, match=message):
        limits(stated, names)


def test_a_box_of_one_whole_number_is_a_discrete_action():
    spec = describe({"action_space": gymnasium.spaces.Box(1, 4, (), np.int64)})[1]
    assert (spec.choices, spec.first_choice) == (4, 1)

"""A policy on another spec, against the same policy on its own."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import lexci
from lexci.core.errors import DataError
from lexci.core.policy import MEAN
from lexci.core.spec import Loop, Spec, Track
from lexci.offline.policies import adapted_policy, carried_policy, limited_policy
from lexci.targets.mapping import map_controller
from tests.fixtures.samples import camera_spec, rich_policy
from tests.minion.fakes import make_policy

RNG = np.random.default_rng(0)
VALUES = {name: RNG.normal(0, 2, 30) for name in ("flow", "setpoint", "oil", "load")}
TRACKING = {
    "history": 2,
    "action_history": 3,
    "max_change": (30.0, 40.0),
    "rest_action": (1.0, 2.0),
}


def spec_of(*names, high=(100, 50), actions=("a", "b"), tolerance=None, dtype="float32", **loop):
    spec = Spec.from_spaces(
        Box(-np.inf, np.inf, (len(names),), dtype), Box(-50, np.array(high, dtype), dtype=dtype)
    )
    if tolerance:
        loop["tracks"] = (Track(names.index("flow"), names.index("setpoint"), tolerance),)
    observations = (replace(spec.observations[0], labels=names),)
    action = replace(spec.action, labels=actions)
    return replace(spec, observations=observations, action=action, loop=Loop(**loop))


def scaled(policy):
    size = policy.spec.input_size
    return policy.replace(input_mean=RNG.normal(size=size), input_scale=RNG.uniform(5, 50, size))


def with_linear_head(policy):
    head = policy.heads[MEAN]
    return policy.replace(heads={MEAN: replace(head, weight=30 * head.weight, activation="linear")})


def actions(policy, values=VALUES):
    spec = policy.spec
    policy.reset()
    if spec.keyed:
        return np.array([policy.act({n: [values[n][t]] for n in spec.places}) for t in range(30)])
    rows = np.transpose([values[name] for name in spec.observations[0].labels])
    return np.array([policy.act(row) for row in rows])


def carried(policy, spec):
    return carried_policy(policy, map_controller(policy.spec, spec))


@pytest.mark.parametrize(
    "make",
    [
        make_policy,
        lambda spec: lexci.SAC(spec, hidden=[8]).policy(),
        lambda spec: lexci.TD3(spec, hidden=[8], gru_size=4).policy(),
    ],
)
def test_it_acts_as_before_with_added_and_reordered_signals(make):
    policy = scaled(make(spec_of("flow", "setpoint", "oil", tolerance=2, **TRACKING)))
    loop = TRACKING | {"history": 4, "max_change": (40.0, 30.0), "rest_action": (2.0, 1.0)}
    names = "oil", "load", "setpoint", "flow"
    spec = spec_of(*names, high=(50, 100), actions=("b", "a"), tolerance=2, **loop)
    assert np.ptp(actions(policy), axis=0).min() > 0.01
    np.testing.assert_allclose(actions(carried(policy, spec))[:, ::-1], actions(policy), atol=1e-4)


def test_a_camera_policy_keeps_its_priors_and_its_value_with_a_sensor_more():
    old = camera_spec()
    new = replace(old, observations=(replace(old.observations[-1], name="a"), *old.observations))
    policy = rich_policy(old)
    seen = {each.name: RNG.uniform(1, 2, each.shape) for each in new.observations}
    before, after = (each.priors_and_value(seen) for each in (policy, carried(policy, new)))
    np.testing.assert_allclose(np.append(*after), np.append(*before), atol=1e-5)


def test_a_removed_signal_counts_as_its_mean_in_training_and_no_trial_runs_without_it():
    policy = scaled(make_policy(spec_of("flow", "oil", "setpoint")))
    at_mean = VALUES | {"oil": np.full(30, policy.input_mean[1])}
    spec = spec_of("setpoint", "flow")
    np.testing.assert_allclose(actions(carried(policy, spec)), actions(policy, at_mean), atol=1e-4)
    with pytest.raises(DataError, match="it needs oil, which the target does not show"):
        adapted_policy(policy, spec)


def test_another_tolerance_changes_nothing_while_errors_are_small():
    policy = scaled(make_policy(spec_of("flow", "setpoint", tolerance=20, **TRACKING)))
    stricter = carried(policy, spec_of("flow", "setpoint", tolerance=10, **TRACKING))
    np.testing.assert_allclose(actions(stricter), actions(policy), atol=1e-4)


def test_a_trial_keeps_the_tolerance_that_the_policy_was_trained_with():
    policy = scaled(make_policy(spec_of("flow", "setpoint", tolerance=0.5, **TRACKING)))
    tried = adapted_policy(policy, spec_of("flow", "setpoint", tolerance=0.1, **TRACKING))
    np.testing.assert_allclose(actions(tried), actions(policy), atol=1e-4)


@pytest.mark.parametrize("adapt", [adapted_policy, limited_policy])
@pytest.mark.parametrize("head", [lambda policy: policy, with_linear_head])
@pytest.mark.parametrize("high", [(20, -5), (300, 200)])
def test_other_bounds_only_clip_what_it_would_have_done(adapt, head, high):
    policy = head(make_policy(spec_of("flow", "oil")))
    tried, own = adapt(policy, spec_of("flow", "oil", high=high)), actions(policy)
    assert np.any(own > (20, -5))
    np.testing.assert_allclose(actions(tried), np.minimum(own, high), atol=1e-3)
    centre, half_range = tried.spec.policy_range  # and a minion's proposal, which nothing clips
    proposed = [centre + half_range * tried.mean(row) for row in RNG.normal(0, 50, (99, 2))]
    assert np.all(np.array(proposed) <= (100.001, 50.001))


def test_a_tanh_follows_narrower_bounds_roughly_for_further_training():
    policy = make_policy(spec_of("flow", "oil"))
    narrower = carried(policy, spec_of("flow", "oil", high=(70, 50)))
    assert len(narrower.trunk) == len(policy.trunk)
    np.testing.assert_allclose(actions(narrower), np.minimum(actions(policy), (70, 50)), atol=6)


def test_a_policy_from_a_model_of_logs_fits_the_plant_by_its_names():
    policy = scaled(make_policy(spec_of("setpoint", "flow", dtype="float64", tolerance=2)))
    one = Box(-9, 9, (1,), np.float32)
    plant = Spec.from_spaces(Dict(flow=one, oil=one, setpoint=one), Box(-50, np.float32([100, 50])))
    plant = replace(plant, period=0.1, loop=Loop(tracks=(Track(0, 2, 2.0),)))
    for adapt in (adapted_policy, carried):
        np.testing.assert_allclose(actions(adapt(policy, plant)), actions(policy), atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_change": ()}, "it has a rate limit, and the target has none"),
        ({"history": 1}, "it needs realtime.observation_history 2"),
        ({"delay": 1}, "it has an action delay of 0, and the target 1"),
        ({"tolerance": None}, "it tracks flow"),
    ],
)
def test_no_trial_runs_where_the_policy_would_act_otherwise(changes, message):
    own = TRACKING | {"tolerance": 2}
    policy = make_policy(spec_of("flow", "setpoint", **own))
    with pytest.raises(DataError, match=message):
        adapted_policy(policy, spec_of("flow", "setpoint", **own | changes))


def test_signals_without_names_are_not_guessed():
    old, new = (Spec.from_spaces(Box(-1, 1, (size,)), Box(-1, 1, (1,))) for size in (2, 3))
    with pytest.raises(DataError, match=r"only signals that target\.observation_names has named"):
        map_controller(old, new)

"""Noise on the actor's weights, as a minion applies it."""

import numpy as np
import pytest

from lexci.core.errors import DataError
from lexci.core.job import Exploration
from lexci.core.layers import Dense
from lexci.minion.control.exploration.explorer import Explorer
from tests.fixtures.samples import (
    assert_same,
    box,
    camera_spec,
    make_job,
    make_spec,
    random_policy,
    rich_policy,
)

SPEC = make_spec(box(3), box(2, low=2000, high=6000))
INPUTS = np.random.default_rng(0).normal(size=(40, 3))


def explorer(policy, sigma=1.0, weight_sigma=0.1, seed=7, previous=None, **settings):
    noise = Exploration("parameter", sigma, weight_sigma=weight_sigma, **settings)
    return Explorer(make_job(exploration=noise, seed=seed), policy, previous)


def actions(one, inputs=INPUTS):
    return np.array([one.propose(row)[0] for row in inputs])


def test_one_perturbation_holds_for_a_job_follows_from_its_seed_and_spares_the_policy():
    policy = random_policy(SPEC)
    first = explorer(policy)
    tried = actions(first)
    assert_same(actions(first), tried)
    assert_same(actions(explorer(policy)), tried)
    assert np.abs(actions(explorer(policy, seed=8)) - tried).max() > 100
    assert_same(policy.trunk, random_policy(SPEC).trunk)
    assert np.isnan(first.propose(INPUTS[0])[1])  # it has no likelihood


def test_every_weight_and_bias_gets_noise_of_the_jobs_size():
    blank = Dense(np.zeros((2, 3), "f4"), np.zeros(2, "f4"), "linear")
    unscaled = {"input_mean": np.zeros(3), "input_scale": np.ones(3)}
    policy = random_policy(SPEC).replace(trunk=(), heads={"mean": blank}, **unscaled)
    row = np.array([[2.0, 2.0, 0.0]])
    tried = np.array([actions(explorer(policy, seed=seed), row) for seed in range(400)])
    assert ((tried - 4000) / 2000).std() == pytest.approx(0.1 * np.sqrt(4 + 4 + 1), rel=0.1)


def test_the_distance_is_the_root_mean_square_from_the_clean_actions_after_the_warm_up():
    policy = random_policy(SPEC)
    one = explorer(policy, random_steps=10)
    actions(one, INPUTS[:10])
    assert one.distance is None
    moved = (actions(one) - policy.modes(INPUTS)) / 2000
    assert one.distance == pytest.approx(np.sqrt(np.mean(moved**2)), rel=1e-4)


def test_however_wild_the_weights_an_action_stays_within_three_target_distances():
    policy = random_policy(SPEC)
    one = explorer(policy, sigma=0.05, weight_sigma=10)
    assert np.abs(actions(one) - policy.modes(INPUTS)).max() == pytest.approx(300, rel=1e-4)
    assert one.distance > 0.5  # what the master adapts by is not limited


def test_a_recurrent_copy_has_its_own_state_through_the_warm_up_and_the_next_fragment():
    policy = rich_policy(SPEC, mean="tanh")
    first = explorer(policy, weight_sigma=1e-9, random_steps=5)
    tried = [actions(first, INPUTS[:20])]
    second = explorer(policy, weight_sigma=1e-9, previous=first.carryover())
    tried = np.vstack([*tried, actions(second, INPUTS[20:])])
    np.testing.assert_allclose(tried[5:], policy.modes(INPUTS, tried)[5:], atol=0.01)
    assert max(first.distance, second.distance) < 1e-5


def test_discrete_actions_refuse_it():
    with pytest.raises(DataError, match="cannot take parameter noise"):
        explorer(rich_policy(camera_spec()))

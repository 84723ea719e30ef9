from dataclasses import replace

import numpy as np
import pytest

from lexci import DDPG, SAC, TD3
from lexci.config.learning import Algorithm
from lexci.core.errors import DataError, UsageError
from lexci.learn.off_policy.warm_start import check_start
from lexci.offline.policies import carried_policy
from lexci.targets.mapping import map_controller
from lexci.targets.matching import NORMALISED
from tests.fixtures.samples import box, make_spec, random_batch, random_episode

SPEC = make_spec(box(3), box(2, low=2000, high=6000))
SMALL = {"hidden": [8], "replay": {"capacity": 500}}
BATCH = random_batch(SPEC, 50)
ELSEWHERE = replace(BATCH, observations=3 * BATCH.observations + 1)


def trained(kind, **settings):
    learner = kind(SPEC, **SMALL, **settings)
    learner.train(BATCH, updates=50)
    return learner


def actions(policy):
    return [policy.act(observation) for observation in BATCH.observations]


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(("source", "kind"), [(DDPG, SAC), (SAC, TD3), (SAC, SAC)])
def test_the_policy_stays_as_it_was_on_other_data_until_fresh_critics_have_learned(
    source, kind, fused
):
    policy, learner = trained(source).policy(), kind(SPEC, seed=1, fused=fused, **SMALL)
    assert not learner.start_from(policy, None)
    learner.train(ELSEWHERE, updates=4)
    np.testing.assert_array_equal(actions(learner.policy()), actions(policy))

    state = learner.state()
    state.arrays["critic_steps"][:] = 1000
    resumed = kind(SPEC, fused=fused, **SMALL)
    resumed.restore(state)
    resumed.refill_memory([ELSEWHERE], 50, None)
    np.testing.assert_array_equal(actions(resumed.policy()), actions(policy))
    resumed.train_on_replay_memory(2)
    assert not np.array_equal(actions(resumed.policy()), actions(policy))


def test_critics_keep_their_values_beside_an_older_policy_that_scales_otherwise():
    earlier = trained(DDPG)
    older_policy = earlier.policy()
    earlier.train(ELSEWHERE, updates=50)
    learner = SAC(SPEC, critics=1, **SMALL)
    assert learner.start_from(older_policy, earlier.state())
    np.testing.assert_allclose(learner.q_values(BATCH), earlier.q_values(BATCH), atol=1e-4)
    np.testing.assert_array_equal(actions(learner.policy()), actions(older_policy))
    assert "actor_loss" in learner.train(BATCH, updates=1)


def test_two_critics_that_start_from_one_are_near_it_but_no_twins():
    earlier, learner = trained(DDPG), TD3(SPEC, **SMALL)
    assert learner.start_from(earlier.policy(), earlier.state())
    arrays = learner.state().arrays
    assert 0 < abs(arrays["critic0.0.weight"] - arrays["critic1.0.weight"]).max() < 0.1


def test_critics_of_another_shape_are_left():
    earlier = trained(DDPG, critic_hidden=[9])
    assert not DDPG(SPEC, **SMALL).start_from(earlier.policy(), earlier.state())


def labelled(*labels, units=("", "N m", "rad/s")):
    return replace(SPEC, observations=(replace(SPEC.observations[0], labels=labels, units=units),))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": [9]}, r"\[8\]; set algorithm.hidden"),
        ({"activation": "tanh"}, "relu layers; set algorithm.activation"),
    ],
)
def test_a_policy_of_other_layers_is_refused(settings, message):
    policy = DDPG(SPEC, **SMALL).policy()
    check_start(policy, SPEC, Algorithm(hidden=[8]))
    with pytest.raises(UsageError, match=message):
        check_start(policy, SPEC, Algorithm(**{"hidden": [8], **settings}))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (make_spec(box(4), box(2, low=2000, high=6000)), "has 3 values, not 4"),
        (make_spec(box(3), box(2, low=0, high=1000)), "actions go from 2000 to 6000"),
        (labelled(units=("", "N m", "rpm")), "its c is in rad/s, and the target's in rpm"),
    ],
)
def test_a_policy_of_another_target_is_refused(spec, message):
    map_controller(labelled("a", "b", "c"), labelled("x", "y", "z", units=("K", "N.m", "")))
    with pytest.raises(DataError, match=message):
        map_controller(labelled("a", "b", "c"), spec)


@pytest.mark.parametrize("settings", [{}, {"gru_size": 4}])
def test_critics_keep_their_values_with_a_sensor_more_and_wider_bounds(settings):
    old = labelled("a", "b", "c")
    wide = make_spec(box(4), box(2, low=0, high=7000))
    new = replace(wide, observations=(replace(wide.observations[0], labels=tuple("cdab")),))
    earlier, learner = (TD3(spec, hidden=[8], **settings) for spec in (old, new))
    episode = random_episode(old, 30)
    earlier.train(batch := earlier.make_batch(episode), updates=3)
    found = map_controller(old, new)
    policy, state = carried_policy(earlier.policy(), found), earlier.state()
    assert learner.start_from(policy, learner.carried_state(state, found))
    wider = learner.make_batch(replace(episode, observations=episode.observations[:, [2, 0, 0, 1]]))
    # A GRU's first step has the middle of the range for the action before it.
    steps = slice(15 if settings else 0, None)
    np.testing.assert_allclose(
        learner.q_values(wider)[steps], earlier.q_values(batch)[steps], atol=2e-3
    )


def test_normalised_and_physical_signals_fit_each_other_only_from_minus_one_to_one():
    unit, wide = (make_spec(box(1, low=-high, high=high)) for high in (1, 8))
    normalised = replace(unit, observations=(replace(unit.observations[0], units=(NORMALISED,)),))
    for order in (1, -1):
        before, now = (normalised, unit)[::order]
        map_controller(before, now)
        before, now = (normalised, wide)[::order]
        with pytest.raises(DataError, match="the normalised one with its bounds"):
            map_controller(before, now)

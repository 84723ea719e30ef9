"""The learner with behaviour cloning, demonstrations and augmentation."""

import numpy as np
import pytest

import lexci
from lexci.core.errors import UsageError
from tests.fixtures.samples import assert_same, make_spec, random_batch
from tests.learn.test_fused import SPEC, assert_close, make

EVERYTHING = {"capacity": 99, "demonstration_share": 0.3, "mixup": {}, "neighbors": {"k": 4}}


@pytest.mark.parametrize("cloning", [3.0, 30.0])
def test_cloning_holds_the_actor_where_its_pull_equals_the_critics(cloning):
    """At a distance d from the data, q grows as d, so 2 * cloning * d * d is 1 there."""
    rng = np.random.default_rng(0)
    actions, states = rng.normal(-0.5, 0.1, (500, 1)), rng.normal(size=(500, 1))
    batch = lexci.Batch(
        observations=states,
        actions=actions,
        rewards=actions[:, 0],
        next_observations=states,
        discounts=np.zeros(500),
    )
    learner = lexci.TD3(
        make_spec(),
        behavior_cloning=cloning,
        saturation_penalty=0.0,
        hidden=[],
        critic_layer_norm=False,
        actor_learning_rate=0.01,
    )
    learner.train(batch, updates=2000)
    assert learner.policy().act([0.0])[0] == pytest.approx(-0.5 + (2 * cloning) ** -0.5, abs=0.02)


def filled(fused, prioritized):
    replay = {**EVERYTHING, "prioritized": prioritized}
    learner = make("td3", fused, replay=replay, activation="tanh")
    learner.add_to_replay_memory(random_batch(SPEC, 50))
    learner.add_demonstrations(random_batch(SPEC, 9, seed=1))
    return learner


@pytest.mark.parametrize("prioritized", [False, True])
def test_both_updates_agree_and_grouping_does_not_matter(prioritized):
    learners = [filled(fused, prioritized) for fused in (True, True, False)]
    for learner, calls in zip(learners, ([9], [1, 3, 5], [9]), strict=True):
        for updates in calls:
            learner.train_on_replay_memory(updates)
    assert_same(learners[0].state(), learners[1].state())
    assert_close(learners[0], learners[2])


def test_demonstrations_alone_are_enough_but_need_a_share():
    learner = make("ddpg", True, replay=EVERYTHING)
    learner.add_demonstrations(random_batch(SPEC, 9))
    assert learner.train_on_replay_memory(2)["updates"] == 2
    with pytest.raises(UsageError, match="demonstration_share"):
        make("ddpg", True).add_demonstrations(random_batch(SPEC, 9))


@pytest.mark.parametrize("prioritized", [False, True])
def test_each_augmentation_changes_what_is_learned_from_memory_only(prioritized):
    given, replayed = set(), set()
    for augmentation in ({}, {"mixup": {}}, {"neighbors": {}}):
        replay = {"capacity": 99, "prioritized": prioritized, **augmentation}
        learner = make("ddpg", True, replay=replay)
        given.add(learner.train_on_given_batch(random_batch(SPEC, 50))["critic_loss"])
        replayed.add(round(learner.train_on_replay_memory(1)["td_error"], 4))
    assert (len(given), len(replayed)) == (1, 3)

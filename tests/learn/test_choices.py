"""The learners with discrete, multi-discrete and mixed actions."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

from lexci import DDPG, PPO, SAC, TD3, Batch
from lexci.core.errors import UsageError
from lexci.data.replay.augmentation import interpolate, mix_states
from lexci.learn.networks.terms import critic_terms, term_shares
from tests.fixtures.likelihoods import log_likelihoods
from tests.fixtures.samples import (
    ARM,
    assert_same,
    box,
    make_spec,
    masked,
    random_batch,
    random_episode,
)

SMALL = {"hidden": [32], "batch_size": 32, "actor_learning_rate": 0.01}
MIXED = make_spec(masked(8), ARM)


def single_steps(observations, actions, rewards):
    return Batch(
        observations=observations,
        actions=actions,
        rewards=rewards,
        next_observations=observations,
        discounts=np.zeros(len(rewards)),
    )


def test_a_critics_terms_give_the_expectation_over_all_combinations():
    spec, rng = make_spec(box(1), MultiDiscrete([3, 4, 5, 2, 2])), np.random.default_rng(0)
    terms, odds = critic_terms(spec), [rng.dirichlet(np.ones(n)) for n in (3, 4, 5, 2, 2)]
    assert len(terms) == 1 + 16 + 60 + 4
    actions = np.array(list(itertools.product(*(range(len(each)) for each in odds))))
    chances = np.prod([each[column] for each, column in zip(odds, actions.T, strict=True)], axis=0)
    expected = chances @ term_shares(terms, spec.unit_actions(actions))
    np.testing.assert_allclose(term_shares(terms, np.hstack(odds)[None])[0], expected)


@pytest.mark.parametrize("kind", [DDPG, TD3, SAC])
def test_it_learns_a_reward_that_no_single_valve_explains(kind):
    rng = np.random.default_rng(0)
    seen, actions = rng.choice([-1.0, 1.0], (300, 1)), rng.integers(2, size=(300, 2))
    rewards = seen[:, 0] * (actions[:, 0] != actions[:, 1])
    learner = kind(make_spec(box(1), MultiBinary(2)), **SMALL)
    learner.train(batch := single_steps(seen, actions, rewards), updates=800)
    np.testing.assert_allclose(learner.q_values(batch), rewards, atol=0.15)
    assert [np.ptp(learner.policy().act([x])) for x in (-1, 1)] == [0, 1]


@pytest.mark.parametrize("kind", [TD3, SAC])
def test_it_learns_the_best_gear_together_with_its_pedal(kind):
    rng, space = (
        np.random.default_rng(0),
        Dict(gear=Discrete(2, start=1), pedal=box(1, low=0, high=10)),
    )
    seen = rng.choice([1.0, 2.0], (600, 1))
    gears, pedals = rng.integers(1, 3, 600), rng.uniform(0, 10, 600)
    rewards = (gears == seen[:, 0]) - np.abs(pedals - 3 * gears) / 3
    learner = kind(make_spec(box(1), space), **SMALL)
    learner.train(single_steps(seen, np.column_stack([gears, pedals]), rewards), updates=1500)
    for gear in (1, 2):
        action = learner.policy().act([gear])
        assert (action["gear"], *action["pedal"]) == pytest.approx((gear, 3 * gear), abs=0.6)
        assert space.contains(action)


def test_the_chances_are_the_softmax_of_the_values_at_the_choices_temperature():
    actions, options = np.array([0, 1, 2] * 20), {"choice_temperature": 0.5, "scale_rewards": False}
    learner = DDPG(make_spec(box(1), Discrete(3)), **options, **SMALL)
    learner.train(single_steps(np.zeros((60, 1)), actions, 0.5 * actions), updates=600)
    chances = learner.policy().distribution(np.zeros((1, 1))).probabilities[0]
    np.testing.assert_allclose(chances, np.exp([0, 1, 2]) / np.exp([0, 1, 2]).sum(), atol=0.02)


def test_no_value_comes_from_a_choice_that_the_next_mask_forbids():
    """The choice 1 pays 1, and the choice 0 nothing. But after any step, only 0 is allowed."""
    masks, actions = np.array([[1, 1], [1, 1], [1, 0]] * 20), np.array([0, 1, 0] * 20)
    batch = Batch(
        observations={"action_mask": masks, "speed": np.zeros((60, 2))},
        actions=actions,
        rewards=actions * 1.0,
        next_observations={"action_mask": masks * [1, 0], "speed": np.zeros((60, 2))},
        discounts=np.full(60, 0.8),
    )
    learner = SAC(make_spec(masked(2), Discrete(2)), tau=0.1, **SMALL)
    learner.train(batch, updates=1500)
    np.testing.assert_allclose(learner.q_values(batch), actions, atol=0.05)


@pytest.mark.parametrize(("cloning", "expected"), [(0.0, 0), (10.0, 1)])
def test_cloning_holds_the_actor_to_the_usual_recorded_choice(cloning, expected):
    actions = np.array([0, 1, 1, 1, 1] * 20)
    learner = TD3(make_spec(box(1), Discrete(2)), behavior_cloning=cloning, **SMALL)
    learner.train(single_steps(np.zeros((100, 1)), actions, -1.0 * actions), updates=400)
    assert learner.policy().act([0]) == expected


@pytest.mark.parametrize(
    "options",
    [{"replay": {"prioritized": True}}, {"gru_size": 3}, {"preset": "efficient"}],
    ids=str,
)
def test_a_restored_learner_goes_on_as_the_first_would(options):
    first, second = (SAC(MIXED, seed=n, hidden=[4], batch_size=4, **options) for n in (0, 1))
    batch = first.make_batch(random_episode(MIXED, 20))
    first.train(batch, updates=3)
    second.restore(first.state())
    second.refill_memory([batch], len(batch), first.memory_state())
    assert first.train_on_replay_memory(3) == second.train_on_replay_memory(3)
    assert_same(second.policy(), first.policy())


@pytest.mark.parametrize("kind", [DDPG, SAC, PPO])
def test_a_learner_starts_from_another_ones_mixed_policy(kind):
    settings = {"hidden": [4], "activation": "tanh"}
    earlier = SAC(MIXED, **settings)
    earlier.train(batch := random_batch(MIXED, 20), updates=20)
    learner = kind(MIXED, seed=1, **settings, **({"gaussian": "tanh"} if kind is PPO else {}))
    learner.start_from(earlier.policy(), None)
    inputs = MIXED.flatten(batch.observations)
    np.testing.assert_allclose(learner.policy().modes(inputs), earlier.policy().modes(inputs))


def test_ppo_makes_a_rewarded_mixed_action_likelier():
    learner, episode = PPO(MIXED, hidden=[8], gamma=0.0), random_episode(MIXED, 200)
    episode.observations["action_mask"][:] = 1
    rewards = (episode.actions[:, 0] == 3) + episode.actions[:, 3]
    episode = replace(episode, proposed_actions=None, interventions=None, rewards=rewards)
    episode = replace(episode, log_likelihoods=log_likelihoods(learner.policy(), episode))
    learner.train_on_given_batch(learner.make_batch(episode), epochs=5)
    action = learner.policy().act({"action_mask": np.ones(8), "speed": np.ones(2)})
    assert action["gear"] == 3 and action["tool"]["speed"] > 0


def test_imagined_steps_follow_each_choice_and_step_aside_for_a_mask():
    rng, pushes = np.random.default_rng(0), np.array([0.2, -0.2, 0.0])
    seen, actions = rng.uniform(-1, 1, (300, 1)), rng.integers(3, size=300)
    following = 0.8 * seen + pushes[actions, None]
    batch = replace(single_steps(seen, actions, seen[:, 0]), next_observations=following)
    options = {"hidden": [4], "replay": {"imagined_share": 0.5}}
    learner = SAC(make_spec(box(1), Discrete(3)), **options)
    learner.train(replace(batch, discounts=np.full(300, 0.9)), updates=1)
    rows = learner.memory.imagination.draw(rng.random(200))
    assert set(rows["actions"][:, 0]) == {0, 1, 2}
    expected = 0.8 * rows["inputs"] + pushes[rows["actions"].astype(int)]
    np.testing.assert_allclose(rows["next_inputs"], expected, atol=0.03)
    learner = SAC(MIXED, **options)
    assert "model_error" not in learner.train(random_batch(MIXED, 300), updates=1)


def test_augmentation_mixes_neither_choices_nor_masks():
    spec = make_spec(masked(2), Discrete(2))

    def rows(masks, speed, actions):
        inputs = np.hstack([masks, np.full((3, 2), speed)])
        scalars = dict.fromkeys(("rewards", "discounts"), np.ones(3))
        return {"inputs": inputs, "next_inputs": inputs + 0, "actions": np.c_[actions], **scalars}

    own, partners = (
        rows(np.ones((3, 2)), 0.0, [0.0] * 3),
        rows([[1, 1], [1, 1], [1, 0]], 4.0, [0, 1.0, 0]),
    )
    interpolate(spec, own, partners, np.full(3, 0.5))
    assert own["inputs"][:, 2].tolist() == [2, 0, 0] and not own["actions"].any()
    own["next_inputs"] = partners["inputs"]
    mix_states(spec, own, np.full(3, 0.5))
    assert own["inputs"][2].tolist() == [1, 1, 2, 2]


def test_a_temperature_for_the_other_kind_of_action_is_refused():
    with pytest.raises(UsageError, match="choice_temperature has no effect without discrete"):
        SAC(make_spec(), choice_temperature=0.1)
    with pytest.raises(UsageError, match="temperature has no effect with discrete"):
        SAC(make_spec(box(1), Discrete(2)), temperature=0.1)

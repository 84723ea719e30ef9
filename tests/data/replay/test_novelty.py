from dataclasses import replace

import numpy as np
import pytest

from lexci import SAC, Batch
from tests.fixtures.samples import assert_same, counting_episode, make_spec

SPEC = make_spec()
CENTRE, HALF_RANGE = SPEC.policy_range


def steps(count, price=0.0, rewarded=None, ended=None):
    """Around 0, with a reward that is only a price of the action, apart from one row."""
    rng = np.random.default_rng(count)
    x, unit = rng.normal(size=(count, 1)), rng.uniform(-1, 1, (count, 1))
    return Batch(
        observations=x.astype("f4"),
        actions=(CENTRE + HALF_RANGE * unit).astype("f4"),
        rewards=-price * unit[:, 0] ** 2 + (np.arange(count) == rewarded),
        next_observations=(x + 0.3 * unit).astype("f4"),
        discounts=np.where(np.arange(count) == ended, 0, 0.9),
    )


def learner(batch, **settings):
    subject = SAC(SPEC, hidden=[16], novelty_bonus=1.0, **settings)
    subject.add_to_replay_memory(batch)
    return subject


def test_the_bonus_is_centred_on_the_memory_and_grows_beyond_it():
    batch = steps(1000)
    novelty = learner(batch).memory.novelty(2.0)
    usual = novelty.bonus(batch.next_observations)
    assert abs(usual.mean()) < 0.2 and 1 < usual.std() < 2.3
    middle = novelty.bonus(np.linspace(-0.5, 0.5, 100)[:, None]).mean()
    edge, beyond = novelty.bonus(np.array([[3.6], [30.0]]))
    assert middle < 0 < edge <= beyond == 8


@pytest.mark.parametrize("price", [0.0, 0.1])
@pytest.mark.parametrize("event", ["rewarded", "ended"])
def test_it_ends_with_the_first_reward_or_ending_that_is_no_price_of_an_action(price, event):
    def is_on(count, row):
        return learner(steps(count, price, **{event: row})).memory.novelty(1.0) is not None

    assert [is_on(399, 399), is_on(400, 399), is_on(200, 10)] == [True, False, False]


def test_a_later_reward_ends_it_until_those_steps_are_set_aside():
    subject = learner(steps(200))
    assert subject.memory.novelty(1.0)
    for batch in (steps(50, rewarded=0), steps(50)):
        subject.add_to_replay_memory(batch)
        assert subject.memory.novelty(1.0) is None
    subject.refill_memory([steps(200)], 200, None)
    assert subject.memory.novelty(1.0)


def test_it_does_not_come_back_when_a_memory_of_episodes_forgets_the_reward():
    subject = SAC(SPEC, hidden=[4], replay={"unit": "episodes", "capacity": 150})
    for first in (1, 0, 0, 0):
        episode = counting_episode([first] + [0] * 59, truncated=True)
        subject.add_to_replay_memory(subject.make_batch(episode))
    assert subject.get_replay_memory_size() == 120
    assert subject.memory.novelty(1.0) is None


def test_a_dense_reward_or_a_demonstration_leaves_no_bonus():
    batch = steps(500)
    dense = replace(batch, rewards=1e-3 * batch.observations[:, 0])
    with_bonus, without = learner(dense), SAC(SPEC, hidden=[16])
    with_bonus.train_on_replay_memory(5), without.train(dense, 5)
    assert_same(with_bonus.state(), without.state())
    shown = learner(batch, replay={"demonstration_share": 0.2})
    shown.add_demonstrations(batch)
    assert shown.memory.novelty(1.0) is None


@pytest.mark.parametrize("replay", [{}, {"prioritized": True}], ids=str)
def test_without_any_reward_the_actor_heads_away_from_what_it_knows(replay):
    subject = learner(steps(1000), replay=replay)
    subject.train_on_replay_memory(1500)
    left, right = ((subject.policy().act([x]) - CENTRE) / HALF_RANGE for x in (-1.5, 1.5))
    assert left < -0.5 and right > 0.5
    assert not subject.memory.steps.columns["rewards"].any()

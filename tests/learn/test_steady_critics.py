from dataclasses import replace

import numpy as np
import pytest

from lexci import SAC, TD3
from tests.fixtures.samples import assert_same, make_spec, random_batch

SPEC = make_spec()


@pytest.mark.parametrize("held", [False, True])
def test_weight_norm_holds_each_normalised_layer_at_the_size_that_it_is_drawn_with(held):
    subject = SAC(SPEC, critic_hidden=[48, 20], critic_learning_rate=0.02, critic_weight_norm=held)
    subject.train(random_batch(SPEC, 200, 0), updates=300)
    arrays = subject.state().arrays
    for layer, units in (("critic0.0", 48), ("critic1.1", 20)):
        size = sum((arrays[f"{layer}.{kind}"] ** 2).sum() for kind in ("weight", "bias"))
        assert size == pytest.approx(units / 3, rel=1e-4) if held else size > 1.2 * units / 3


def overrating(**settings):
    """Critics that say 1,000 everywhere, and targets that never move. Rewards are from 0 to 1."""
    subject = TD3(SPEC, tau=1e-9, gamma=0.9, scale_rewards=False, **settings)
    state = subject.state()
    for critic in ("target_critic0", "target_critic1"):
        state.arrays[f"{critic}.2.bias"][:] = 1000
    subject.restore(state)
    return subject


def test_a_bounded_target_is_at_most_the_best_reward_for_ever():
    batch = random_batch(SPEC, 200, 0)
    batch = replace(batch, rewards=np.linspace(0, 1, 200), discounts=np.full(200, 0.9))
    bounded, free = overrating(bound_values=True), overrating()
    bounded.train(batch, updates=500), free.train(batch, updates=500)
    assert bounded.q_values(batch).mean() == pytest.approx(0.5 + 0.9 * 10, abs=0.2)
    assert free.q_values(batch).mean() > 30


def test_the_bounds_survive_a_resume_and_a_checkpoint_without_them_gets_safe_ones():
    batch, original = random_batch(SPEC, 200, 0), overrating(bound_values=True)
    original.train(batch, updates=3)
    state, copy = (
        original.state(),
        TD3(SPEC, tau=1e-9, gamma=0.9, scale_rewards=False, bound_values=True),
    )
    copy.restore(state)
    copy.refill_memory([batch], 200, original.memory_state())
    original.train_on_replay_memory(5), copy.train_on_replay_memory(5)
    assert_same(copy.state(), original.state())
    del state.values["value_range"]
    copy.restore(state)
    most = np.abs(batch.rewards).max() / 0.1
    assert copy.state().values["value_range"] == pytest.approx([-most, most])

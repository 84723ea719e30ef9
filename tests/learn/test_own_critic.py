"""DDPG, TD3 and SAC with a critic of the user's."""

import numpy as np
import pytest
from torch import nn

import lexci
from lexci.core.batch import join_batches
from lexci.core.errors import UsageError
from tests.fixtures.samples import make_spec, random_batch
from tests.learn.test_ppo import each_device, noisy, weights
from tests.learn.test_recurrent import cue_episode

SPEC = make_spec()


def bandit():
    """The best action is half the observation."""
    rng = np.random.default_rng(0)
    seen, actions = rng.uniform(-1, 1, (2, 400, 1))
    rewards = -((actions - seen / 2) ** 2)[:, 0]
    return lexci.Batch(
        observations=seen,
        actions=actions,
        rewards=rewards,
        next_observations=seen,
        discounts=np.zeros(400),
    )


class Wide(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.fixed = nn.Linear(inputs, 32).requires_grad_(False)
        self.learned, self.unused = nn.Linear(32, 32), nn.Linear(1, 1)

    def forward(self, x):
        return nn.functional.gelu(self.learned(self.fixed(x).sin()))


@each_device
def test_the_actor_learns_from_it_and_frozen_weights_stay(device):
    learner, batch = (
        lexci.DDPG(SPEC, critic=Wide, critic_learning_rate=1e-2, device=device),
        bandit(),
    )
    before = weights(learner)
    learner.train(batch, updates=300)
    assert np.abs(learner.q_values(batch) - batch.rewards).mean() < 0.08
    assert [learner.policy().act([x]).item() for x in (-0.8, 0.8)] == pytest.approx(
        [-0.4, 0.4], abs=0.15
    )
    changed = {name for name, values in weights(learner).items() if values != before[name]}
    assert {"critic0.own.learned/weight", "target_critic0.own.learned/weight"} <= changed
    assert not any("fixed" in name for name in changed)


@pytest.mark.parametrize("kind", [lexci.TD3, lexci.SAC])
def test_with_dropout_and_batch_norm_a_restored_learner_goes_on_exactly(kind):
    original, copy = kind(SPEC, critic=noisy), kind(SPEC, seed=1, critic=noisy)
    batch = random_batch(SPEC, 20)
    original.train_on_given_batch(batch, epochs=3)
    copy.restore(original.state())
    for learner in (original, copy):
        learner.train_on_given_batch(batch, epochs=3)
    found = weights(original)
    assert weights(copy) == found and found["critic0.own.0/weight"] != found["critic1.own.0/weight"]
    assert np.array_equal(original.q_values(batch), original.q_values(batch))


def test_behind_a_gru_it_values_an_action_by_what_was_seen_two_steps_ago():
    learner = lexci.DDPG(SPEC, critic=Wide, gru_size=8, critic_learning_rate=1e-2, batch_size=32)
    rng = np.random.default_rng(0)
    batch = join_batches([learner.make_batch(cue_episode(rng)) for _ in range(100)])
    learner.train(batch, updates=200)
    last = batch.discounts == 0  # without the cue, no guess comes closer than 0.4
    assert np.abs(learner.q_values(batch) - batch.rewards)[last].mean() < 0.15


def test_a_warm_start_takes_the_actor_alone():
    earlier, learner = lexci.DDPG(SPEC, critic=Wide), lexci.DDPG(SPEC, seed=1, critic=Wide)
    assert not learner.start_from(earlier.policy(), earlier.state())
    assert learner.policy().act([1.0]) == earlier.policy().act([1.0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"critic": lambda _: nn.Linear(9, 9)}, r"critic fails on float32 inputs of shape \(2,\)"),
        ({"critic": Wide, "critic_layer_norm": False}, "no effect beside algorithm.critic"),
        ({"trunk": Wide}, "trunk has no effect unless algorithm.name is ppo"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        lexci.TD3(SPEC, **settings)

import numpy as np
import pytest

from lexci import SAC, TD3
from tests.fixtures.samples import make_spec, random_batch

SPEC = make_spec()


@pytest.mark.parametrize("held", [False, True])
def test_weight_norm_holds_each_normalised_layer_at_the_size_that_it_is_drawn_with(held):
    subject = SAC(SPEC, critic_hidden=[48, 20], critic_learning_rate=0.02, critic_weight_norm=held)
    subject.train(random_batch(SPEC, 200, 0), updates=300)
    arrays = subject.state().arrays
    for layer, units in (("critic0.0", 48), ("critic1.1", 20)):
        size = sum((arrays[f"{layer}.{kind}"] ** 2).sum() for kind in ("weight", "bias"))
        assert size == pytest.approx(units / 3, rel=1e-4) if held else size > 1.2 * units / 3


@pytest.mark.parametrize("kind", [SAC, TD3])
def test_an_averaged_policy_has_the_running_mean_of_the_actors_weights(kind):
    settings = {"tau": 0.25, "actor_delay": 1, "actor_learning_rate": 0.05}
    plain, averaged = kind(SPEC, **settings), kind(SPEC, average_actor=True, **settings)
    expected = plain.policy().trunk[0].weight
    for each in (plain, averaged):
        each.add_to_replay_memory(random_batch(SPEC, 200, 0))
    for _ in range(5):
        plain.train_on_replay_memory(1), averaged.train_on_replay_memory(1)
        expected = 0.75 * expected + 0.25 * plain.policy().trunk[0].weight
    np.testing.assert_allclose(averaged.policy().trunk[0].weight, expected, atol=1e-6)
    assert np.abs(plain.policy().trunk[0].weight - expected).max() > 0.01

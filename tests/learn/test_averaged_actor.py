import numpy as np
import pytest

from lexci import SAC, TD3
from tests.fixtures.samples import make_spec, random_batch

SPEC = make_spec()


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

"""The off-policy learners with images."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict
from torch import nn

import lexci
from lexci import Episode
from lexci.app.learners import make_learner
from lexci.config.learning import Algorithm
from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.learn.off_policy.warm_start import check_start
from tests.fixtures.learners import OFF_POLICY
from tests.fixtures.samples import assert_same, box, make_spec, random_episode


def image(*shape):
    return box(*shape, low=0, high=255, dtype=np.uint8)


SPEC = make_spec(Dict(front=image(22, 21, 3), side=image(2, 8, 9), speed=box(2)), history=1)
SMALL = {"hidden": [8], "batch_size": 4, "convolutions": [[3, 3, 2], [4, 3, 2]]}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def make(name="sac", replay=None, **settings):
    return OFF_POLICY[name](SPEC, replay={"capacity": 40, **(replay or {})}, **SMALL | settings)


def batch_for(learner, steps=9, seed=0):
    episode, rng = random_episode(SPEC, steps, seed), np.random.default_rng(seed)
    for name in ("front", "side"):
        episode.observations[name][:] = rng.integers(256, size=episode.observations[name].shape)
    flat = SPEC.flatten(episode.observations)
    return learner.make_batch(replace(episode, context=np.vstack([flat[:1], flat[:-1]])), n_step=2)


def exercised(learner):
    """In all three modes."""
    learner.train_on_given_batch(batch_for(learner))
    learner.train(batch_for(learner, 14, seed=1), updates=2)
    learner.train_on_replay_memory(2)
    return learner


def actions_of(policy, batch):
    inputs = SPEC.flatten(batch.observations, batch.extras["context"])
    return policy.modes(inputs, batch.actions)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_the_policy_learns_an_action_that_needs_the_image_and_another_signal(device):
    spec, rng = make_spec(Dict(image=image(24, 24), sign=box(1))), np.random.default_rng(0)

    def seen(side, sign):
        pixels = rng.integers(100, 120, (24, 24), np.uint8)
        pixels[9:15, 9 + 6 * side : 15 + 6 * side] = 255
        return {"image": pixels, "sign": [sign]}

    settings = {"convolutions": [[2, 6, 6]], "hidden": [32], "batch_size": 32, "device": device}
    learner = lexci.DDPG(spec, actor_learning_rate=3e-3, critic_learning_rate=5e-3, **settings)
    for side, sign in rng.choice([-1, 1], (200, 2)):
        action = rng.uniform(-1, 1)
        steps = {"actions": [[action]], "rewards": [-abs(action - 0.4 * side - 0.3 * sign)]}
        episode = Episode(observations=[seen(side, sign)] * 2, terminated=True, **steps)
        learner.add_to_replay_memory(learner.make_batch(episode))
    learner.train_on_replay_memory(300)
    found = [learner.policy().act(seen(side, sign))[0] for side in (-1, 1) for sign in (-1, 1)]
    assert found == pytest.approx([-0.7, -0.1, 0.1, 0.7], abs=0.25)


@pytest.mark.parametrize(
    ("name", "settings", "replay"),
    [
        ("ddpg", {}, {"prioritized": True}),
        ("td3", {"gru_size": 3}, {"sequence": {"length": 3, "burn_in": 1}}),
        ("sac", {"preset": "efficient", "critic_hidden": [8]}, {"mixup": {}}),
    ],
)
def test_a_restored_learner_goes_on_as_the_first_does(name, settings, replay):
    first = exercised(make(name, replay, **settings))
    second = make(name, replay, seed=1, **settings)
    second.restore(first.state())
    batches = [batch_for(first), batch_for(first, 14, seed=1)]
    second.refill_memory(batches, 23, first.memory_state())
    assert_same(*(learner.train_on_replay_memory(3) for learner in (first, second)))
    assert_same(first.state(), second.state())
    assert np.isfinite(second.q_values(batches[0])).all()


def test_only_the_critics_train_the_encoders():
    def kernel(**settings):
        learner = make("ddpg", **settings)
        learner.train(batch_for(learner), updates=1)
        return learner.policy().encoders[0].layers[0].weight

    assert_same(kernel(saturation_penalty=1000.0), kernel())
    assert not np.array_equal(kernel(critic_learning_rate=0.1), kernel())


def test_images_are_shifted_unless_that_is_turned_off():
    def loss(**settings):
        learner = make(**settings)
        return learner.train(batch_for(learner), updates=1)["critic_loss"]

    assert len({loss(), loss(random_shift=0), loss(random_shift=1)}) == 3  # `side` is tiny
    with pytest.raises(UsageError, match="random_shift must be below half of side's 8 pixels"):
        make(random_shift=4)


@pytest.mark.parametrize("settings", [{"l2": 0.01}, {"gru_size": 3}, {"average_actor": True}])
def test_a_warm_start_acts_as_its_policy_while_the_critics_learn(settings):
    earlier = exercised(make(**settings))
    learner, batch = make(seed=1, **settings), batch_for(earlier)
    check_start(earlier.policy(), SPEC, Algorithm(**SMALL | settings))
    assert not learner.start_from(earlier.policy(), earlier.state())
    learner.train(batch, updates=5)
    before, now = (actions_of(each.policy(), batch) for each in (earlier, learner))
    np.testing.assert_allclose(now, before, atol=1e-5)


def test_a_start_with_other_convolutions_names_those_to_state():
    with pytest.raises(UsageError, match=r"convolutions of \[\[3, 3, 2\], \[4, 3, 2\]\]; set"):
        check_start(make().policy(), SPEC, Algorithm(hidden=[8]))
    plain = exercised(make(convolutions=[], fused=False)).policy()
    with pytest.raises(UsageError, match=r"set algorithm.convolutions to \[\]"):
        check_start(plain, SPEC, Algorithm(hidden=[8]))


def test_a_camera_run_resumes_exactly_and_serves_offline(tmp_path):
    changes = {"link.listen": "127.0.0.1:0", "validation": None, "stop": {"cycles": 2}}
    changes |= {"algorithm.batch_size": 16, "algorithm.fused": False, "postprocess.n_step": 2}
    changes |= {"training.updates_per_step": 0.1, "realtime.observation_history": 1}
    lexci.train("catch_efficient", tmp_path / "a", overrides=changes)
    lexci.train("catch_efficient", tmp_path / "b", overrides=changes | {"stop": {"cycles": 1}})
    lexci.train("catch_efficient", tmp_path / "b", overrides=changes, resume=True)
    first, second = (lexci.load_policy(tmp_path / name) for name in "ab")
    assert_same((first.encoders, first.trunk), (second.encoders, second.trunk))
    config = {
        "algorithm": {"batch_size": 16, "fused": False},
        "recordings": {"prefill": tmp_path / "a"},
        "realtime": {"observation_history": 1},
        "training": {"schedule": "offline"},
        "stop": {"updates": 3},
    }
    assert lexci.train(config, tmp_path / "offline")["recorded_steps"] == 110
    assert "convolutional" in lexci.load_policy(tmp_path / "offline").traits


def test_a_run_of_the_first_release_keeps_its_plain_pixels():
    config = {"target": {"gymnasium": "lexci/Catch-v0"}, "algorithm": {"fused": False}}
    old, new = (load_config({**config, "defaults_version": version}) for version in (1, 2))
    assert [len(make_learner(c, SPEC, True).policy().encoders) for c in (old, new)] == [0, 2]


def test_a_users_encoder_keeps_its_frozen_layer():
    def encoder(channels, height, width):
        frozen = nn.Conv2d(channels, 2, 3, stride=2).requires_grad_(False)
        return nn.Sequential(frozen, nn.Tanh(), nn.Conv2d(2, 2, 2, bias=False))

    learner = make(convolutions=None, encoder=encoder)
    before, after = (
        each.encoders[1].layers for each in (learner.policy(), exercised(learner).policy())
    )
    assert_same(after[0], before[0])
    assert not (np.array_equal(after[1].weight, before[1].weight) or after[1].bias.any())

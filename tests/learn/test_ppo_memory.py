"""PPO with a GRU, and with a history of images."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete

import lexci
from lexci.config.learning import Algorithm
from lexci.core.batch import join_batches
from lexci.core.errors import UsageError
from lexci.core.loop_state import LoopState
from lexci.export.formats import export, find_format
from lexci.export.samples import Pool
from lexci.export.stand_in import stand_in
from tests.export.runtimes import onnx_runtime, play
from tests.fixtures.samples import box, make_spec
from tests.learn.test_ppo import CAMERA, RANGE, SPEC, each_device, played, trained
from tests.processes import read_csv

CHOICE = make_spec(actions=Discrete(2))


def cue_episode(policy, rng):
    """The first observation says which choice the third step pays for. The others say nothing."""
    cue = rng.integers(2)
    seen = np.array([[2.0 * cue - 1], [0], [0], [0]])
    policy.reset()
    actions, likelihoods = map(
        np.array, zip(*(policy.sample(o, rng) for o in seen[:3]), strict=True)
    )
    fields = {"actions": actions, "log_likelihoods": likelihoods, "terminated": True}
    return lexci.Episode(observations=seen, rewards=[0, 0, actions[2] == cue], **fields)


@each_device
def test_it_learns_to_choose_by_what_it_saw_two_steps_ago(device):
    learner = lexci.PPO(CHOICE, gru_size=8, hidden=[], actor_learning_rate=2e-2, device=device)
    rng = np.random.default_rng(0)
    for _ in range(10):
        policy = learner.policy()
        batches = [learner.make_batch(cue_episode(policy, rng)) for _ in range(40)]
        learner.train_on_given_batch(join_batches(batches), epochs=3)
    policy = learner.policy()
    episodes = [cue_episode(policy, rng) for _ in range(100)]
    assert np.mean([episode.total_reward for episode in episodes]) > 0.9  # by chance, 0.5


@pytest.mark.parametrize("gamma", [0.0, 0.9])
def test_every_minibatch_has_the_memory_that_the_policy_had_at_its_steps(gamma):
    settings = {"gru_size": 4, "gamma": gamma, "scale_observations": False, "batch_size": 12}
    earlier = trained(actor_learning_rate=0.05, **settings)
    still = lexci.PPO(SPEC, actor_learning_rate=1e-12, **settings)
    still.restore(earlier.state())
    first, second, third = (played(earlier.policy(), steps, steps) for steps in (17, 1, 8))
    parts = first.part(0, 5), first.part(5, 17), second, third
    batch = join_batches([still.make_batch(part) for part in parts])
    assert still.train_on_given_batch(batch, epochs=2)["kl"] < 1e-6
    assert still.train_on_given_batch(batch.take(slice(6, 9)))["kl"] > 1e-4  # its start is missing


def test_an_episode_that_is_cut_short_bootstraps_from_the_value_with_its_memory():
    settings = {"gru_size": 4, "shared_trunk": True, "gae_lambda": 0.0, "gamma": 0.5}
    learner = trained(CAMERA, scale_observations=False, scale_rewards=False, **settings)
    policy = learner.policy()
    episode = played(policy, steps=6)
    features = policy.features(CAMERA.flatten(episode.observations), episode.own_actions)
    values = policy.heads["value"].rows(features)[:, 0]
    errors = episode.rewards + 0.5 * values[1:] - values[:-1]
    found = learner.train_on_given_batch(learner.make_batch(episode))
    assert found["critic_loss"] == pytest.approx(np.mean(errors**2), rel=1e-5)


def test_a_start_needs_the_same_gru_and_takes_it_from_an_off_policy_actor_too():
    policy = lexci.TD3(SPEC, hidden=[8], gru_size=4).policy()
    settings = {"gaussian": "tanh", "hidden": [8], "activation": "relu"}
    with pytest.raises(UsageError, match=r"GRU sizes \[4\], and this run \[\]; set algorithm.gru"):
        lexci.PPO(SPEC, **settings).start_from(policy)
    learner = lexci.PPO(SPEC, gru_size=4, **settings)
    assert not learner.start_from(policy)
    taken = learner.policy()
    for seen in ([1.0, 2.0], [0.0, 0.5], [0.0, 0.5]):
        assert taken.act(seen).tolist() == policy.act(seen).tolist()


def image(*shape):
    return box(*shape, low=0, high=255, dtype=np.uint8)


@pytest.mark.parametrize("shape", [(7, 6, 2), (2, 7, 6), (7, 6)])
def test_convolutions_take_earlier_frames_as_further_channels_in_every_runtime(shape):
    signals = Dict(achieved_goal=box(1), desired_goal=box(1), image=image(*shape), speed=box(2))
    spec = make_spec(signals, RANGE, history=2)
    learner = lexci.PPO(spec, hidden=[], convolutions=[[2, 3, 2]], scale_observations=False)
    state, rng = learner.state(), np.random.default_rng(0)
    state.arrays["choice.weight"][:] = rng.normal(0, 0.1, state.arrays["choice.weight"].shape)
    learner.restore(state)
    policy = learner.policy()
    seen = {s.name: rng.uniform(0, 2, (5, *s.shape)).astype(s.dtype) for s in spec.observations}
    seen["image"] = rng.integers(256, size=(5, *shape), dtype=np.uint8)
    flat, loop, inputs = spec.flatten(seen), LoopState(spec), []
    for observation in flat:
        inputs.append(loop.input(observation))
        loop.advance(observation, np.zeros(2))
    inputs = np.array(inputs)

    # By hand, for the last observation.
    pixels = torch.tensor(seen["image"] / 255, dtype=torch.float32)
    pixels = pixels if shape[0] == 2 else pixels.reshape(5, 7, 6, -1).permute(0, 3, 1, 2)
    (layer,) = policy.encoders[0].layers
    weights = torch.tensor(layer.weight), torch.tensor(layer.bias)
    features = torch.conv2d(torch.cat([pixels[4], pixels[3], pixels[2]]), *weights, 2, 1).relu()
    vector = [seen[n][4] for n in ("achieved_goal", "desired_goal", "speed")]
    vector += [seen[n][t] for t, n in itertools.product((3, 2), ("achieved_goal", "speed"))]
    expected = np.concatenate([*vector, features.flatten()])
    np.testing.assert_allclose(policy.features(inputs)[4], expected, atol=1e-5)

    among = policy.distribution(inputs[:4])
    actions = np.float32(policy.modes(inputs[:4]))
    episode = lexci.Episode(
        observations=seen,
        context=inputs[:, spec.observation_size :],
        actions=actions,
        log_likelihoods=among.log_likelihood(actions),
        rewards=np.zeros(4),
    )
    assert learner.train_on_given_batch(learner.make_batch(episode))["kl"] < 1e-8
    call = onnx_runtime(export(policy, find_format("onnx"), Pool(spec)).content)
    np.testing.assert_allclose(play(call, spec, flat), policy.modes(inputs), atol=0.05)


def test_an_exports_size_is_judged_on_the_layers_that_the_policy_will_have():
    spec, settings = replace(CAMERA, loop=replace(CAMERA.loop, history=1)), {"gru_size": 3}

    def shapes(policy):
        layers = (*policy.encoders[0].layers, *policy.trunk, policy.heads["logits"])
        return [(type(layer), layer.weight.shape) for layer in layers]

    expected = shapes(lexci.PPO(spec, **settings).policy())
    assert shapes(stand_in(spec, Algorithm(name="ppo", **settings))) == expected


def test_a_run_with_both_has_its_minions_likelihoods_and_resumes_as_if_unbroken(tmp_path):
    changes = {"link.listen": "127.0.0.1:0", "validation": None, "stop": {"cycles": 3}}
    changes |= {"training.steps_per_cycle": 40, "training.given_batch_epochs": 1}
    changes |= {"algorithm.gru_size": 4, "realtime.observation_history": 1}
    changes |= {"algorithm.scale_observations": False, "algorithm.batch_size": 100}
    changes |= {"algorithm.actor_learning_rate": 0.02}
    lexci.train("catch", tmp_path / "a", overrides=changes)
    lexci.train("catch", tmp_path / "b", overrides=changes | {"stop": {"cycles": 1}})
    lexci.train("catch", tmp_path / "b", overrides=changes, resume=True)
    rows = read_csv(tmp_path / "a" / "log.csv")  # each has one update, measured before its step
    assert max(abs(float(row["kl"])) for row in rows) < 1e-6
    assert len({row["entropy"] for row in rows}) == 3
    unbroken, resumed = (lexci.load_policy(tmp_path / name).trunk[0] for name in "ab")
    assert np.array_equal(unbroken.hidden_weight, resumed.hidden_weight)

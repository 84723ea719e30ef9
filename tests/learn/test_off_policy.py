from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from lexci import PPO, SAC, Batch, Episode, LexciError
from lexci.config.learning import PPO_KEYS, Algorithm
from lexci.core.batch import join_batches
from lexci.core.errors import DataError, UsageError
from lexci.learn.off_policy.torch_update import TorchUpdate
from tests.fixtures.learners import OFF_POLICY
from tests.fixtures.samples import (
    OBSERVATION_SPACES,
    assert_same,
    box,
    counting_episode,
    make_spec,
    random_batch,
    random_episode,
)

SPEC = make_spec()
UNSCALED = {"scale_observations": False, "scale_rewards": False}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
each_algorithm = pytest.mark.parametrize("name", OFF_POLICY)
each_path = pytest.mark.parametrize("fused", [True, False])


def make(spec=SPEC, replay=None, name="ddpg", **settings):
    replay = {"capacity": 1000, **(replay or {})}
    return OFF_POLICY[name](spec, replay=replay, **{"hidden": [8], "batch_size": 8, **settings})


def numbered(start, stop, **changes):
    """Rows that can be told apart by their reward."""
    rows = random_batch(SPEC, stop - start)
    return replace(rows, rewards=np.arange(start, stop, dtype=float), **changes)


@pytest.fixture
def fed(monkeypatch):
    """The minibatches that reach the networks. Only the torch update shows them."""
    minibatches, update = [], TorchUpdate.step

    def spy(self, minibatch, *noise):
        minibatches.append(minibatch)
        return update(self, minibatch, *noise)

    monkeypatch.setattr(TorchUpdate, "step", spy)
    monkeypatch.setattr(
        "lexci.learn.off_policy.backends.reason_against_fused", lambda *_: "a test looks on"
    )
    return minibatches


def numbers(minibatches):
    return [int(reward) for minibatch in minibatches for reward in minibatch.rewards]


@each_algorithm
@pytest.mark.parametrize("store", [True, False])
def test_given_batch_mode_uses_each_of_its_rows_once_an_epoch_and_no_others(fed, store, name):
    learner = make(name=name, **UNSCALED)
    learner.add_to_replay_memory(numbered(100, 110))
    metrics = learner.train_on_given_batch(numbered(0, 17), add_to_memory=store, epochs=2)
    first, second = numbers(fed[:3]), numbers(fed[3:])
    assert sorted(first) == sorted(second) == list(range(17))
    assert first != second
    assert [len(minibatch.rewards) for minibatch in fed] == [6, 6, 5] * 2
    assert metrics["updates"] == learner.updates == 6
    assert learner.get_replay_memory_size() == 10 + 17 * store


@each_algorithm
def test_replay_mode_uses_only_what_was_stored(fed, name):
    learner = make(name=name, **UNSCALED)
    learner.train_on_given_batch(numbered(0, 4), add_to_memory=False)
    learner.train_on_given_batch(numbered(10, 12))
    learner.add_to_replay_memory(numbered(20, 22))
    assert learner.updates == 2
    fed.clear()
    learner.train_on_replay_memory(10)
    assert (len(fed), set(numbers(fed))) == (10, {10, 11, 20, 21})
    assert learner.get_replay_memory_size() == 4


@each_algorithm
def test_normal_mode_stores_then_trains_on_old_and_new_once_for_each_real_step(fed, name):
    learner = make(name=name, batch_size=32, **UNSCALED)
    learner.add_to_replay_memory(numbered(10, 12))
    learner.train(numbered(0, 5, relabelled=[False, False, False, True, True]))
    assert (len(fed), set(numbers(fed))) == (3, {0, 1, 2, 3, 4, 10, 11})


def test_an_empty_memory_says_so_and_an_empty_batch_does_nothing():
    learner = make()
    before = learner.state()
    assert learner.train_on_given_batch(numbered(0, 3).take(slice(0))) == {"updates": 0}
    with pytest.raises(LexciError, match="empty"):
        learner.train_on_replay_memory()
    assert_same(learner.state(), before)


@pytest.mark.parametrize("method", ["train", "train_on_given_batch", "add_to_replay_memory"])
def test_a_batch_with_a_nan_leaves_no_trace(method):
    learner = make()
    before = learner.state()
    with pytest.raises(DataError, match="nan"):
        getattr(learner, method)(replace(numbered(0, 2), rewards=[1, np.nan]))
    assert_same(learner.state(), before)
    assert learner.get_replay_memory_size() == 0


@pytest.mark.parametrize("kind", [SAC, PPO])
def test_a_number_of_epochs_in_the_place_of_add_to_memory_is_refused(kind):
    with pytest.raises(TypeError, match="epochs=10"):
        kind(SPEC).train_on_given_batch(numbered(0, 3), 10)


@each_path
def test_a_deep_copy_goes_on_as_the_original_does(fused):
    original = make(name="sac", fused=fused, replay={"prioritized": True, "capacity": 5000})
    original.train(numbered(0, 10))
    twin = deepcopy(original)
    for learner in (original, twin):
        learner.train(numbered(10, 20))
    assert_same(twin.state(), original.state())
    assert_same(twin.memory_state(), original.memory_state())


def test_interleaved_episodes_never_mix_after_many_wraps(fed):
    learner = make(replay={"capacity": 37}, batch_size=32, gamma=0.5, **UNSCALED)
    for index in range(60):
        start = 100 * index  # the observations of an episode of 7 steps count up from here
        piece = counting_episode([start] * 7, start, truncated=True)
        learner.add_to_replay_memory(learner.make_batch(piece, n_step=3))
    learner.train_on_replay_memory(10)
    assert learner.get_replay_memory_size() == 37
    for rows in fed:
        episodes, steps = np.divmod(rows.inputs[:, 0], 100)
        spans = np.minimum(3, 7 - steps)
        assert episodes.min() >= 54
        assert (rows.next_inputs[:, 0] == rows.inputs[:, 0] + spans).all()
        assert (rows.discounts == 0.5**spans).all()
        assert (rows.rewards == 100 * episodes * (2 - 2 * 0.5**spans)).all()


@pytest.mark.parametrize(
    ("ending", "scale_rewards", "value"),
    # With half of all steps terminal, V = 1 + 0.8 V / 2.
    [("truncated", False, 5), ("truncated", True, 5), ("terminated", False, 1 / 0.6)],
)
@each_algorithm
def test_a_constant_reward_is_worth_its_geometric_sum(ending, scale_rewards, value, name):
    learner = make(
        name=name,
        **{"temperature": 1e-6} if name == "sac" else {},
        gamma=0.8,
        tau=0.5,
        critic_learning_rate=0.05,
        batch_size=200,
        scale_rewards=scale_rewards,
        critic_hidden=[],
    )
    actions = np.random.default_rng(0).uniform(-1, 1, (50, 1, 1)).repeat(2, axis=1)
    episodes = [
        Episode(observations=np.zeros((3, 1)), actions=pair, rewards=[1, 1], **{ending: True})
        for pair in actions
    ]
    batch = join_batches([learner.make_batch(episode) for episode in episodes])
    learner.train_on_given_batch(batch, epochs=200)
    np.testing.assert_allclose(learner.q_values(batch), value, rtol=0.05)


@each_algorithm
def test_the_best_action_is_found_in_awkward_units(name):
    spec = make_spec(actions=box(1, low=2000, high=6000))
    learner = make(spec, name=name, hidden=[32, 32], batch_size=64)
    rng = np.random.default_rng(0)
    pressure, power = rng.uniform(-500, 500, (640, 1)), rng.uniform(2000, 6000, (640, 1))
    batch = Batch(
        observations=101_325 + pressure,
        actions=power,
        rewards=9000 - abs(power - (4000 + 2 * pressure)).ravel(),
        next_observations=101_325 + pressure,
        discounts=np.zeros(640),
    )
    learner.train(batch, updates=2000)
    found = [learner.policy().act([101_325 + offset]).item() for offset in (-400, 0, 400)]
    assert found == pytest.approx([3200, 4000, 4800], abs=250)


@pytest.mark.parametrize("target", [-2.0, 0.0])
def test_the_temperature_holds_the_entropy_at_its_target(target):
    spec = make_spec(actions=box(1, low=-1, high=1))
    learner = SAC(spec, hidden=[16], target_entropy=target, actor_learning_rate=0.003)
    actions, zeros = np.linspace(-1, 1, 400)[:, None], np.zeros((400, 1))
    batch = Batch(
        observations=zeros,
        actions=actions,
        rewards=-abs(actions[:, 0]),
        next_observations=zeros,
        discounts=np.zeros(400),
    )
    learner.train(batch, updates=8000)
    gaussian = learner.policy().distribution(np.zeros(1))
    mean, log_sigma = gaussian.mean, gaussian.log_sigma
    drawn = np.tanh(mean + np.exp(log_sigma) * np.random.default_rng(0).standard_normal(100_000))
    density, edges = np.histogram(drawn, bins=100, density=True)
    entropy = -(density * np.log(density + 1e-30) * np.diff(edges)).sum()
    assert entropy == pytest.approx(target, abs=0.25)


@each_path
def test_priorities_become_the_td_errors_of_the_last_update(fused):
    learner = make(replay={"prioritized": True, "alpha": 0.5}, fused=fused, **UNSCALED)
    batch = numbered(5, 9, discounts=np.zeros(4))
    errors = abs(batch.rewards - learner.q_values(batch))
    learner.train(batch, updates=1)
    np.testing.assert_allclose(learner.memory_state().arrays["weights"], errors**0.5, rtol=1e-5)


@pytest.mark.parametrize(("done", "beta"), [(0, 0.2), (2, 0.6), (4, 1), (6, 1)])
def test_initial_priorities_weigh_the_loss_with_an_annealed_beta(fed, done, beta):
    replay = {"prioritized": True, "alpha": 1, "beta": 0.2, "beta_updates": 4}
    learner = make(replay=replay, **UNSCALED)
    learner.train_on_given_batch(numbered(0, 2), add_to_memory=False, epochs=done)
    learner.train(numbered(0, 2, priorities=[1.0, 3.0], weights=[1.0, 2.0]), updates=1)
    assert numbers(fed[-1:]) == [0] * 2 + [1] * 6
    np.testing.assert_allclose(fed[-1].weights, [1] * 2 + [2 * 3**-beta] * 6, rtol=1e-6)


def trained(seed=0, **settings):
    learner = make(seed=seed, **settings)
    learner.train(random_batch(SPEC, 20), updates=3)
    return learner


def weights(learner):
    arrays = learner.state().arrays
    return [arrays[name].tolist() for name in arrays if name.endswith(("weight", "bias"))]


@each_path
def test_the_seed_alone_decides_the_weights(fused):
    generator = torch.get_rng_state()
    first, again, other = (weights(trained(s, name="sac", fused=fused)) for s in (1, 1, 2))
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), generator)


OPTIONS = {
    "hidden": [9],
    "critic_hidden": [9],
    "activation": "tanh",
    "critic_layer_norm": False,
    "batch_size": 4,
    "actor_learning_rate": 0.1,
    "critic_learning_rate": 0.1,
    "tau": 0.5,
    "loss": "huber",
    "l2": 0.1,
    "saturation_penalty": 1.0,
    "behavior_cloning": 1.0,
    "max_gradient_norm": 1e-3,
    "scale_observations": False,
    "scale_rewards": True,
    "critics": 1,
    "pessimism": 0.5,
    "actor_delay": 2,
    "target_noise": 0.3,
    "target_noise_clip": 0.1,
    "temperature": 1.0,
    "target_entropy": None,
}


def test_every_option_changes_what_is_learned():
    tested_elsewhere = {"name", "preset", "gamma", "huber_delta", "device", "threads", "fused"}
    tested_elsewhere.update(("gru_size", "critic", "options", "average_actor", "novelty_bonus"))
    tested_elsewhere.update(("choice_temperature", "convolutions", "encoder", "random_shift"))
    assert OPTIONS.keys() == Algorithm.model_fields.keys() - tested_elsewhere - {*PPO_KEYS}
    for name, value in OPTIONS.items():
        usual = {"name": "td3" if "noise" in name else "sac", "scale_rewards": False}
        assert weights(trained(**{**usual, name: value})) != weights(trained(**usual)), name


def test_the_thread_count_holds_during_updates_only(monkeypatch):
    before, during, update = torch.get_num_threads(), set(), TorchUpdate.step

    def spy(self, *arguments):
        during.add(torch.get_num_threads())
        return update(self, *arguments)

    monkeypatch.setattr(TorchUpdate, "step", spy)
    with torch.no_grad():  # the caller's mode must not matter either
        trained(threads=before + 1)
    assert (during, torch.get_num_threads()) == ({before + 1}, before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gama": 0.5}, "did you mean gamma"),
        ({"device": "cuda:200"}, "finds no such GPU"),
        ({"temperature": 1.0}, "no effect unless algorithm.name is sac"),
        ({"pessimism": 0.5}, "no effect with one critic"),
        ({"name": "sac", "target_noise": 0.1}, "no effect that SAC's own noise does not have"),
        ({"name": "td3", "critics": 1, "actor_delay": 1, "target_noise": 0}, "make it DDPG"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        make(**settings)


@pytest.mark.parametrize("name", ["ddpg", "sac"])
@pytest.mark.parametrize("space", OBSERVATION_SPACES)
def test_the_numpy_policy_equals_the_torch_actor(fed, space, name):
    actions = box(2, low=2000, high=6000)
    spec = make_spec(OBSERVATION_SPACES[space], actions)
    activation = "tanh" if spec.keyed else "relu"
    learner = make(spec, name=name, hidden=[8, 8], activation=activation, actor_learning_rate=0.02)
    batch = random_batch(spec, 20)
    learner.train(batch, updates=5)
    policy, flat = learner.policy(), spec.flatten(batch.observations)
    deviation = flat.std(axis=0, dtype=float)
    inputs = torch.tensor((flat - flat.mean(axis=0, dtype=float)) / deviation, dtype=torch.float32)
    output = learner.learner._update._network("actor", inputs).detach().numpy()
    expected = 4000 + 2000 * np.tanh(output[:, :2])
    learner.train(random_batch(spec, 20, seed=1), updates=2)  # must not reach the policy
    for row in range(20):
        seen = batch.take(row).observations
        np.testing.assert_allclose(policy.act(seen), expected[row], atol=1e-5 * 4000)
        if name == "sac":
            gaussian = policy.distribution(flat[row])
            np.testing.assert_allclose(
                [*gaussian.mean, *gaussian.log_sigma], output[row], atol=1e-5
            )


def test_the_networks_see_the_state_of_the_loop(fed):
    spec = make_spec(history=1, delay=1, rest_action=(0.0,))
    learner, episode = make(spec, **UNSCALED), random_episode(spec, steps=1)
    learner.train(learner.make_batch(episode))
    expected = np.hstack([episode.observations, episode.context])
    np.testing.assert_allclose([fed[0].inputs[0], fed[0].next_inputs[0]], expected, rtol=1e-6)


def test_a_residual_policy_starts_as_the_existing_controller():
    policy = make(make_spec(max_correction=(0.5,))).policy()
    assert policy.act([3.0], base_action=[0.25]) == 0.25


@pytest.mark.parametrize(
    "path", [{}, {"fused": False}, pytest.param({"device": "cuda"}, marks=needs_gpu)], ids=str
)
@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("capacity", [100, 23])
def test_a_restored_learner_goes_on_exactly_as_the_original(capacity, prioritized, path):
    settings = {"replay": {"capacity": capacity, "prioritized": prioritized}, **path}
    settings |= {"name": "sac", "actor_delay": 3}
    batches = [random_batch(SPEC, 10, seed) for seed in range(7)]
    original, copy = make(**settings), make(seed=99, **settings)
    for batch in batches[:6]:
        original.train(batch, updates=2)
    state, memory = original.state(), original.memory_state()
    expected = original.train_on_given_batch(batches[6]), original.train_on_replay_memory(4)

    held = batches[:6] if capacity == 100 else batches[3:6]
    copy.restore(state)
    copy.refill_memory(iter(held), 10 * len(held), memory)
    assert (copy.train_on_given_batch(batches[6]), copy.train_on_replay_memory(4)) == expected
    assert_same(copy.state(), original.state())
    assert_same(copy.memory_state(), original.memory_state())


@pytest.mark.parametrize("settings", [{"hidden": [1]}, {"critic_layer_norm": False}])
def test_the_state_of_other_networks_is_refused(settings):
    with pytest.raises(DataError, match="other layers"):
        make().restore(make(**settings).state())


def test_refilling_without_a_state_forgets_the_scale_of_what_is_gone():
    learner, good = make(), random_batch(SPEC, 10)
    learner.add_to_replay_memory(replace(good, observations=good.observations + 1e6))
    learner.refill_memory([good], 10, None)
    assert learner.get_replay_memory_size() == 10
    np.testing.assert_allclose(learner.policy().input_mean, good.observations.mean())


@each_path
@pytest.mark.parametrize(("bias", "problem"), [(np.nan, "no longer finite"), (1e6, "far beyond")])
def test_divergence_is_noticed_and_undone_without_turning_counters_back(bias, problem, fused):
    learner = trained(replay={"prioritized": True}, fused=fused)
    good, good_weights, bad = learner.state(), weights(learner), learner.state()
    assert learner.divergence() is None
    bad.arrays["critic0.1.bias"][:] = bias
    learner.restore(bad)
    learner.train_on_replay_memory(2)
    assert problem in learner.divergence()

    learner.restore(good, networks_only=True)
    assert (learner.divergence(), weights(learner), learner.updates) == (None, good_weights, 5)
    learner.train_on_given_batch(numbered(0, 3))  # shorter than the minibatch that held the NaN
    learner.train_on_replay_memory(2)
    assert learner.divergence() is None


@needs_gpu
def test_a_gpu_learns_what_the_cpu_does():
    cpu, gpu, batch = trained(), trained(device="cuda"), random_batch(SPEC)
    np.testing.assert_allclose(gpu.q_values(batch), cpu.q_values(batch), atol=1e-2)
    np.testing.assert_allclose(gpu.policy().act([1.0]), cpu.policy().act([1.0]), atol=1e-3)

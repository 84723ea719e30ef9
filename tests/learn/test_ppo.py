from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary
from torch import nn

import lexci
from lexci.config.learning import PPO_KEYS, SHARED_KEYS
from lexci.core.batch import join_batches
from lexci.core.episode import Intervention
from lexci.core.errors import DataError, UsageError
from lexci.data.postprocess.n_step import n_step_batch
from lexci.data.postprocess.on_policy import with_behaviour
from lexci.learn.ppo.advantages import advantages, continuing
from tests.fixtures.likelihoods import log_likelihoods
from tests.fixtures.samples import box, camera_spec, counting_episode, make_spec

RANGE = box(2, low=2000, high=6000, dtype=np.float32)
SPEC = make_spec(box(2), RANGE)
CAMERA = camera_spec()
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def played(policy, seed=0, steps=32, reward=None, **changes):
    """The policy's actions on random observations. By default it pays to choose high ones."""
    spec, rng = policy.spec, np.random.default_rng(seed)
    seen = {
        s.name: rng.uniform(0, 255 if s.dtype == "uint8" else 2, (steps + 1, *s.shape)).astype(
            s.dtype
        )
        for s in spec.observations
    }
    if "action_mask" in seen:
        seen["action_mask"][:, 0] = 1
    each = [{name: values[step] for name, values in seen.items()} for step in range(steps)]
    each = each if spec.keyed else seen["observation"][:-1]
    policy.reset()
    proposed, likelihoods = map(np.array, zip(*(policy.sample(o, rng) for o in each), strict=True))
    actions = proposed.clip(spec.action.low, spec.action.high).astype(spec.action.dtype)
    columns = {
        "observations": seen if spec.keyed else seen["observation"],
        "actions": actions,
        "proposed_actions": proposed,
        "log_likelihoods": likelihoods,
        "rewards": actions.reshape(steps, -1).sum(1) if reward is None else reward(seen, actions),
        "truncated": True,
    }
    return lexci.Episode(**columns | changes)


def train(learner, cycles=2, epochs=2, first=0, **playing):
    for cycle in range(first, first + cycles):
        episode = played(learner.policy(), cycle, **playing)
        metrics = learner.train_on_given_batch(learner.make_batch(episode), epochs=epochs)
    return metrics


def trained(spec=SPEC, **settings):
    learner = lexci.PPO(spec, **settings)
    train(learner)
    return learner


def weights(learner):
    return {name: array.tobytes() for name, array in learner.state().arrays.items()}


def noisy(inputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(0.2))


class Own(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.second, self.first = nn.Linear(7, 5, bias=False), nn.Linear(inputs, 7)

    def forward(self, x):
        return self.second(nn.functional.relu(self.first(x))).tanh()


def eyes(channels, height, width):
    return nn.Sequential(nn.Conv2d(channels, 2, 3, padding="same"), nn.Tanh(), nn.Flatten())


MODELS = [
    (SPEC, {}),
    (SPEC, {"gaussian": "tanh", "sigma": "state_dependent", "shared_trunk": True}),
    (SPEC, {"trunk": Own, "critic": noisy, "kl_penalty": 1.0, "kl_target": 1e-4}),
    (CAMERA, {"shared_trunk": True, "entropy_bonus": 0.1}),
    (CAMERA, {"encoder": eyes}),
    (make_spec(box(3, 8, 8, low=0, high=255, dtype=np.uint8), RANGE), {}),
    (make_spec(box(8, 9, low=0, high=255, dtype=np.uint8), Discrete(4, start=3)), {}),
    (SPEC, {"gru_size": 3, "hidden": [4], "critic": noisy}),
    (CAMERA, {"gru_size": 3, "hidden": [4], "shared_trunk": True}),
]
each_model = pytest.mark.parametrize(("spec", "settings"), MODELS, ids=range(len(MODELS)))


def test_advantages_bootstrap_on_truncation_and_never_cross_an_episodes_end():
    spec, gamma, fading = make_spec(), 0.5, 0.8
    episodes = [
        counting_episode([1.0, 2.0, 4.0], id="a", truncated=True),
        counting_episode([3.0, 5.0], start=3, id="b", terminated=True),  # begins where a ended
        counting_episode([7.0], start=5, id="c", truncated=True),
    ]
    expected = []
    for episode in episodes:
        values = episode.observations[:, 0] ** 2
        values[-1] *= not episode.terminated
        errors = episode.rewards + gamma * values[1:] - values[:-1]
        for step in range(len(errors)):
            expected.append(sum((gamma * fading) ** k * e for k, e in enumerate(errors[step:])))
    whole = [episodes[0].part(0, 1), episodes[0].part(1, 3), *episodes[1:]]
    batch = join_batches([n_step_batch(episode, spec, gamma) for episode in whole])
    now, following = batch.observations[:, 0] ** 2, batch.next_observations[:, 0] ** 2
    errors = batch.rewards + batch.discounts * following - now
    found = advantages(errors, batch.discounts, continuing(batch), fading)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(("ending", "value"), [("truncated", 5.0), ("terminated", 1.0)])
def test_a_constant_reward_is_worth_its_series_unless_the_episode_terminates(ending, value):
    learner = lexci.PPO(SPEC, gamma=0.8, scale_rewards=False, critic_learning_rate=0.1, hidden=[])
    ends = {"truncated": False, ending: True, "reward": lambda *_: np.ones(1)}
    episodes = [played(learner.policy(), seed, 1, **ends) for seed in range(32)]
    batch = join_batches([learner.make_batch(episode) for episode in episodes])
    learner.train_on_given_batch(batch, epochs=200)
    np.testing.assert_allclose(learner.values(batch), value, rtol=0.05)


@each_device
@each_model
def test_the_learner_finds_the_likelihoods_that_its_policy_gave(spec, settings, device):
    learner = trained(
        spec, device=device, actor_learning_rate=0.01, scale_observations=False, **settings
    )
    stale, batch = learner.state(), learner.make_batch(played(learner.policy(), 9))
    assert learner.train_on_given_batch(batch)["kl"] < 1e-5  # one minibatch, before its step
    learner.restore(stale)
    batch.extras["log_likelihoods"][:] -= 1
    assert learner.train_on_given_batch(batch)["kl"] == pytest.approx(np.e - 2, abs=0.01)


def test_the_loss_is_the_clipped_objective_with_the_minions_likelihoods():
    learner = lexci.PPO(make_spec(actions=Discrete(2)), gamma=0.0, clip=0.2)
    ratios, rewards = np.array([2.0, 0.5, 2.0, 0.5]), [1.0, 1.0, -1.0, -1.0]
    fields = {"actions": np.zeros(4, int), "log_likelihoods": np.log(0.5 / ratios)}
    found = learner.train_on_given_batch(learner.make_batch(counting_episode(rewards, **fields)))
    assert found["actor_loss"] == pytest.approx(-(1.2 + 0.5 - 2.0 - 0.8) / 4, abs=1e-5)
    assert (found["clipped_share"], found["entropy"]) == (1, pytest.approx(np.log(2)))


def test_a_saturated_tanh_is_trained_on_its_recorded_draws():
    learner = lexci.PPO(SPEC, gaussian="tanh")
    episode = played(learner.policy(), draws=np.full((32, 2), 12.0), proposed_actions=None)
    episode.actions[:] = 6000
    episode = replace(episode, log_likelihoods=log_likelihoods(learner.policy(), episode))
    assert learner.train_on_given_batch(learner.make_batch(episode))["kl"] < 1e-5


@each_device
@pytest.mark.parametrize("settings", [s for _, s in MODELS[:3]], ids=range(3))
def test_it_learns_a_continuous_action_far_from_zero(settings, device):
    def reward(seen, actions):
        return -np.abs(actions - (3000 + 1000 * seen["observation"][:-1])).sum(axis=1)

    settings = settings | {"kl_penalty": 0.0, "kl_target": None, "device": device}
    learner = lexci.PPO(SPEC, gamma=0.0, actor_learning_rate=3e-3, batch_size=128, **settings)
    train(learner, cycles=16, epochs=8, steps=128, reward=reward)
    np.testing.assert_allclose(learner.policy().act([0.4, 1.6]), [3400, 4600], atol=300)


@each_device
def test_it_learns_the_best_allowed_choice_and_its_value(device):
    spec = make_spec(Dict(action_mask=MultiBinary(3)), Discrete(3, start=-1))
    learner = lexci.PPO(spec, gamma=0.0, shared_trunk=True, batch_size=128, device=device)
    train(learner, cycles=8, epochs=8, steps=128)
    for mask, best in (([1, 1, 1], 1), ([1, 1, 0], 0), ([1, 0, 0], -1)):
        priors, value = learner.policy().priors_and_value({"action_mask": mask})
        assert priors.argmax() - 1 == best and value == pytest.approx(best, abs=0.5)


@pytest.mark.parametrize("shared", [False, True])
def test_a_policy_carries_the_critics_values(shared):
    learner = trained(CAMERA, shared_trunk=shared)
    batch = learner.make_batch(played(learner.policy(), steps=1))
    seen = {name: values[0] for name, values in batch.observations.items()}
    assert learner.policy().priors_and_value(seen)[1] == pytest.approx(
        learner.values(batch)[0], abs=1e-4
    )


def test_values_stay_as_they_are_when_the_rewards_scale_changes():
    learner = trained(critic_learning_rate=1e-2, scale_observations=False)
    frozen = lexci.PPO(SPEC, critic_learning_rate=1e-12, scale_observations=False)
    frozen.restore(learner.state())
    batch = learner.make_batch(played(learner.policy(), reward=lambda _, a: -3.0 * a[:, 0]))
    frozen.train_on_given_batch(batch)
    np.testing.assert_allclose(frozen.values(batch), learner.values(batch), rtol=1e-3)


def test_a_step_on_which_a_person_took_over_teaches_the_actor_nothing():
    learner = lexci.PPO(SPEC)
    flags = np.full(32, int(Intervention.TAKEN_OVER))
    train(learner, interventions=flags)
    assert learner.policy().act([1.0, 0.0]).tolist() == [4000, 4000]
    train(learner, interventions=flags // 2)  # a shield is part of the plant
    assert np.all(learner.policy().act([1.0, 1.0]) != 4000)


def test_the_kl_penalty_holds_the_policy_back_and_adapts_to_its_target():
    def kl(**settings):
        return train(lexci.PPO(SPEC, clip=100.0, **settings), cycles=6, epochs=10)["kl"]

    free, held, adapted = kl(), kl(kl_penalty=20.0), kl(kl_penalty=20.0, kl_target=1e-5)
    assert free > 2 * held and held > 2 * adapted


def test_sigma_stays_or_is_learned_as_asked():
    def sigmas(kind):
        policy = trained(sigma=kind, initial_sigma=0.3).policy()
        return np.exp(policy.distribution(np.array([[0.0, 0.0], [2.0, 2.0]])).log_sigma[:, 0])

    fixed, learned, varying = map(sigmas, ("fixed", "learned", "state_dependent"))
    assert fixed == pytest.approx([0.3, 0.3])
    assert learned[0] == learned[1] != fixed[0] and varying[0] != varying[1]


OPTIONS = {
    "hidden": [8],
    "gru_size": 2,
    "critic_hidden": [8],
    "activation": "relu",
    "batch_size": 8,
    "gamma": 0.5,
    "actor_learning_rate": 0.1,
    "critic_learning_rate": 0.1,
    "max_gradient_norm": 1e-3,
    "scale_observations": False,
    "scale_rewards": False,
    "clip": 1e-4,
    "gae_lambda": 0.5,
    "entropy_bonus": 0.5,
    "kl_penalty": 5.0,
    "kl_target": 1e-9,
    "gaussian": "tanh",
    "sigma": "fixed",
    "initial_sigma": 0.1,
    "shared_trunk": True,
    "value_weight": 5.0,
    "convolutions": [[4, 3, 1]],
    "encoder": eyes,
    "trunk": Own,
    "critic": Own,
}


def test_every_option_changes_what_is_learned():
    assert OPTIONS.keys() == {*PPO_KEYS, *SHARED_KEYS} - {"name", "device", "threads", "options"}
    for name, value in OPTIONS.items():
        spec = camera_spec(RANGE) if name in ("convolutions", "encoder") else SPEC
        usual = {"hidden": [4], "kl_penalty": 1.0, "shared_trunk": name == "value_weight"}
        assert weights(trained(spec, **usual | {name: value})) != weights(trained(spec, **usual)), (
            name
        )


@each_device
@each_model
def test_a_restored_learner_goes_on_as_the_original(spec, settings, device):
    outside = torch.random.get_rng_state()
    original = trained(spec, device=device, batch_size=16, **settings)
    copy = lexci.PPO(spec, seed=5, device=device, batch_size=16, **settings)
    copy.restore(original.state())
    first, second = train(original, first=2), train(copy, first=2)
    if device == "cpu":
        assert first == second and weights(copy) == weights(original)
    assert second == pytest.approx(first, abs=1e-2)  # a GPU's convolutions do not repeat exactly
    assert torch.equal(torch.random.get_rng_state(), outside)


@needs_gpu
@pytest.mark.parametrize(("spec", "settings"), MODELS[:2] + MODELS[3:7], ids=range(6))
def test_a_run_can_move_from_the_cpu_to_a_gpu(spec, settings):
    cpu, gpu = trained(spec, **settings), lexci.PPO(spec, device="cuda", **settings)
    gpu.restore(cpu.state())
    batch = cpu.make_batch(played(cpu.policy(), 9))
    expected = cpu.train_on_given_batch(batch, epochs=2)
    found = gpu.train_on_given_batch(batch, epochs=2)
    for name in ("actor_loss", "critic_loss", "entropy", "value_mean"):
        assert found[name] == pytest.approx(expected[name], rel=2e-2, abs=1e-2)


def test_divergence_is_noticed_and_undone():
    learner = trained()
    good, bad = learner.state(), learner.state()
    bad.arrays["value.bias"][:] = np.nan
    learner.restore(bad)
    train_batch = learner.make_batch(played(trained().policy()))
    learner.train_on_given_batch(train_batch)
    assert "no longer finite" in learner.divergence()
    learner.restore(good, networks_only=True)
    assert (learner.divergence(), weights(learner), learner.updates) == (
        None,
        weights(trained()),
        5,
    )


@each_model
def test_a_learner_that_starts_from_a_policy_acts_and_values_as_that(spec, settings):
    earlier, learner = trained(spec, **settings), lexci.PPO(spec, seed=1, **settings)
    with_critic = learner.start_from(earlier.policy())
    assert with_critic == ("critic" not in settings)
    episode = played(earlier.policy())
    np.testing.assert_allclose(
        log_likelihoods(learner.policy(), episode), episode.log_likelihoods, atol=1e-4
    )
    if with_critic:
        batch = learner.make_batch(episode)
        np.testing.assert_allclose(
            learner.values(batch), earlier.values(batch), rtol=1e-3, atol=1e-4
        )


def test_an_off_policy_actor_is_a_start_where_the_settings_fit():
    policy = lexci.DDPG(SPEC, hidden=[8]).policy()
    with pytest.raises(UsageError, match=r"set algorithm\.gaussian to tanh"):
        lexci.PPO(SPEC).start_from(policy)
    with pytest.raises(UsageError, match=r"hidden layers \[8x2 relu\], and this run \[8x2 tanh\]"):
        lexci.PPO(SPEC, gaussian="tanh", hidden=[8]).start_from(policy)
    learner = lexci.PPO(SPEC, gaussian="tanh", hidden=[8], activation="relu")
    learner.start_from(policy)
    assert learner.policy().act([1.0, 2.0]).tolist() == policy.act([1.0, 2.0]).tolist()


class Skipping(Own):
    def forward(self, x):
        return self.first(x) + x[:, :1]


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        (SPEC, {"trunk": noisy}, "trunk has the layer BatchNorm1d, which neither a minion nor an"),
        (SPEC, {"trunk": Skipping}, "trunk has the operation getitem"),
        (SPEC, {"trunk": lambda _: nn.ReLU()}, "a ReLU that follows no Linear"),
        (SPEC, {"trunk": lambda _: nn.Linear(5, 5)}, r"fails on float32 inputs of shape \(2,\)"),
        (SPEC, {"critic": lambda _: None}, "critic gave NoneType, not a torch.nn.Module"),
        (SPEC, {"critic": lambda n: nn.GRU(n, 4)}, "critic must give one tensor"),
        (SPEC, {"critic": nn.Linear(2, 2)}, "critic must be a function"),
        (CAMERA, {"encoder": lambda *_: nn.MaxPool2d(2)}, "encoder has the layer MaxPool2d"),
        (CAMERA, {"encoder": lambda *_: nn.Conv2d(2, 2, 2, dilation=2)}, "groups, dilation"),
        (CAMERA, {"convolutions": [[4, 9, 1]]}, "leave nothing of image in layer 0"),
        (CAMERA, {"sigma": "fixed"}, "sigma has no effect with discrete actions"),
        (SPEC, {"convolutions": [[4, 3, 1]]}, "convolutions has no effect without an image"),
        (SPEC, {"tau": 0.5}, "tau has no effect on PPO"),
        (SPEC, {"device": "cuda:200"}, "finds no such GPU"),
    ],
)
def test_what_cannot_work_is_refused_by_name(spec, settings, message):
    with pytest.raises(UsageError, match=message):
        lexci.PPO(spec, **settings)


def test_it_trains_on_given_batches_with_likelihoods_only():
    learner = lexci.PPO(SPEC)
    episode = played(learner.policy())
    batch = learner.make_batch(episode)
    with pytest.raises(UsageError, match="no replay memory"):
        learner.train_on_given_batch(batch, add_to_memory=True)
    with pytest.raises(DataError, match="needs the log_likelihoods"):
        learner.make_batch(replace(episode, log_likelihoods=None))
    with pytest.raises(DataError, match="make_batch makes one"):
        learner.train_on_given_batch(replace(batch, extras={}))
    with pytest.raises(DataError, match="as they were recorded"):
        with_behaviour(replace(batch, steps=batch.steps[::-1]), episode, SPEC)
    kept = with_behaviour(n_step_batch(episode, SPEC, 0.9).take(slice(5, 9)), episode, SPEC)
    assert kept.extras["log_likelihoods"].tolist() == episode.log_likelihoods[5:9].tolist()

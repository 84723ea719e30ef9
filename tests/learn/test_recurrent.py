"""The off-policy learners with a GRU, and with larger storage units."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lexci import Episode
from lexci.config.learning import Algorithm
from lexci.core.episode import Intervention
from lexci.core.errors import UsageError
from lexci.learn.off_policy.torch_update import TorchUpdate
from lexci.learn.off_policy.warm_start import check_start
from tests.fixtures.learners import OFF_POLICY
from tests.fixtures.samples import (
    OBSERVATION_SPACES,
    assert_same,
    box,
    make_spec,
    random_batch,
    random_episode,
)

SPEC = make_spec(box(2), box(1, low=2, high=6, dtype=np.float32))
SHORT = {"unit": "sequences", "sequence": {"length": 3, "overlap": 1, "burn_in": 2}}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def make(name="td3", spec=SPEC, replay=SHORT, **settings):
    small = {"hidden": [8], "gru_size": 4, "batch_size": 4, **settings}
    return OFF_POLICY[name](spec, replay={"capacity": 40, **replay}, **small)


def batches(learner, *lengths):
    return [learner.make_batch(random_episode(SPEC, n, seed)) for seed, n in enumerate(lengths)]


def exercised(learner):
    """In all three modes."""
    first, second = batches(learner, 9, 14)
    learner.train_on_given_batch(first, epochs=2)
    learner.train(second, updates=2)
    learner.train_on_replay_memory(3)
    return learner


def cue_episode(rng):
    """The first observation says which action the third step pays for. The others say nothing."""
    cue, actions = rng.choice([-0.6, 0.6]), rng.uniform(-1, 1, (3, 1))
    observations, rewards = [[cue], [0], [0], [0]], [0, 0, -abs(actions[2, 0] - cue)]
    return Episode(observations=observations, actions=actions, rewards=rewards, terminated=True)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_it_learns_to_act_on_what_it_saw_two_steps_ago(device):
    rates = {"actor_learning_rate": 5e-3, "critic_learning_rate": 1e-2, "actor_delay": 1}
    replay, rng = {"capacity": 1000, **SHORT}, np.random.default_rng(0)
    learner = make(
        "td3", make_spec(), replay, hidden=[16], gru_size=8, batch_size=32, device=device, **rates
    )
    for _ in range(200):
        learner.add_to_replay_memory(learner.make_batch(cue_episode(rng)))
    learner.train_on_replay_memory(300)
    policy = learner.policy()
    for cue in (-0.6, 0.6):
        policy.reset()
        actions = [policy.act(np.array([seen])) for seen in (cue, 0, 0)]
        assert actions[-1][0] == pytest.approx(cue, abs=0.25)


@needs_gpu
@pytest.mark.parametrize("name", OFF_POLICY)
def test_a_gpu_learns_what_the_cpu_does_and_its_state_moves_between_them(name):
    replay = {**SHORT, "prioritized": True}
    cpu, gpu = (exercised(make(name, replay=replay, device=d)) for d in ("cpu", "cuda"))
    batch = batches(cpu, 9)[0]
    np.testing.assert_allclose(gpu.q_values(batch), cpu.q_values(batch), rtol=1e-2, atol=1e-2)
    gpu.restore(cpu.state())
    assert_same(gpu.state(), cpu.state())
    assert gpu.train_on_replay_memory(2)["updates"] == 2
    assert gpu.divergence() is None


def test_training_sees_what_the_minions_policy_and_q_values_do_also_after_a_takeover(monkeypatch):
    learner = exercised(make("ddpg", replay={"unit": "episodes"}))
    flags = np.uint8([0, Intervention.TAKEN_OVER, 0, 0, 0, 0])
    episode = random_episode(SPEC, 6, 7, interventions=flags)
    batch = learner.make_batch(episode)
    learner.add_to_replay_memory(batch)
    seen, act = {}, TorchUpdate._act

    def spy(self, actor, *arguments):
        result = act(self, actor, *arguments)
        seen[actor] = result[1].detach().numpy().copy()
        return result

    state = learner.state()
    state.arrays |= {n: state.arrays[n[7:]] for n in state.arrays if n.startswith("target_")}
    learner.restore(state)
    monkeypatch.setattr(TorchUpdate, "_act", spy)
    monkeypatch.setattr(learner.learner._scaling, "observe", lambda *_: None)
    values = learner.q_values(batch)
    modes = learner.policy().modes(episode.observations, episode.own_actions)
    metrics = learner.train_on_given_batch(batch)
    np.testing.assert_allclose(4 + 2 * seen["actor"], modes[:-1], atol=1e-5)
    np.testing.assert_allclose(4 + 2 * seen["target_actor"], modes[1:], atol=1e-5)
    assert metrics["q_mean"] == pytest.approx(values.mean(), rel=1e-4)


@pytest.mark.parametrize("unit", ["sequences", "episodes"])
def test_an_n_step_target_has_the_memory_of_n_steps_later(unit):
    replay = {"unit": unit, "prioritized": True}
    replay |= {"sequence": {"length": 2, "burn_in": 9}} if unit == "sequences" else {}
    settings = {"scale_observations": False, "scale_rewards": False, "actor_learning_rate": 0.05}
    earlier, learner = (make("ddpg", replay=replay, batch_size=16, **settings) for _ in range(2))
    state = exercised(earlier).state()
    state.arrays |= {n: state.arrays[n[7:]] for n in state.arrays if n.startswith("target_")}
    learner.restore(state)
    longer = random_episode(SPEC, 8, 7, interventions=None, proposed_actions=None)
    modes = learner.policy().modes(longer.observations, longer.own_actions)

    def value(step):
        actions = np.where(np.c_[:8] == step, modes[:8], longer.actions).astype(np.float32)
        return learner.q_values(learner.make_batch(replace(longer, actions=actions)))[step]

    batch = learner.make_batch(replace(longer.part(0, 7), truncated=True), n_step=3)
    targets = batch.rewards + batch.discounts * [value(min(step + 3, 7)) for step in range(7)]
    expected = abs(learner.q_values(batch) - targets)
    learner.train(batch, updates=1)
    np.testing.assert_allclose(learner.memory_state().arrays["priorities"], expected, atol=1e-5)


def test_burn_in_is_read_but_neither_it_nor_padding_is_learned_from():
    def learned(**changes):
        learner = make(scale_observations=False, scale_rewards=False, batch_size=1)
        (batch,) = batches(learner, 4)  # its second sequence has two steps of burn-in
        learner.add_to_replay_memory(replace(batch, **changes))
        learner.memory.steps.choose = lambda *_: (np.array([1]), np.ones(1, np.float32))
        return learner.train_on_replay_memory()["critic_loss"]

    (batch,) = batches(make(), 4)
    assert learned(rewards=batch.rewards + np.array([5, 5, 0, 0])) == learned()
    assert learned(rewards=batch.rewards + np.array([0, 0, 0, 5])) != learned()
    assert learned(observations=batch.observations * [[9], [1], [1], [1]]) != learned()


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize(
    ("name", "gru_size", "unit"),
    [
        *(("td3", 4, "sequences"), ("sac", 4, "fragments"), ("ddpg", 4, "episodes")),
        *(("td3", None, unit) for unit in ("sequences", "fragments", "episodes")),
    ],
)
def test_a_rebuilt_learner_goes_on_bit_for_bit_however_updates_are_grouped(
    name, gru_size, unit, prioritized
):
    replay = {"unit": unit, "prioritized": prioritized}
    unbroken, rebuilt = (make(name, replay=replay, gru_size=gru_size) for _ in range(2))
    given = batches(unbroken, 11, 20, 9, 17)
    for batch in given:
        unbroken.train(batch, updates=2)
    rebuilt.restore(unbroken.state())
    rebuilt.refill_memory(given[1:], 46, unbroken.memory_state())
    unbroken.train_on_replay_memory(3)
    for _ in range(3):
        rebuilt.train_on_replay_memory()
    assert_same(rebuilt.state(), unbroken.state())
    assert_same(rebuilt.memory_state(), unbroken.memory_state())
    assert rebuilt.get_replay_memory_size() == (40 if unit == "sequences" else 26)
    if prioritized:
        assert len(set(rebuilt.memory_state().arrays["priorities"])) > 5


def test_a_start_from_an_earlier_run_has_its_actions_and_its_values():
    earlier, learner = exercised(make()), make(seed=1)
    policy = earlier.policy()
    exercised(earlier).add_to_replay_memory(
        earlier.make_batch(random_episode(SPEC, observations=np.arange(12.0).reshape(6, 2)))
    )  # its critics now scale their inputs otherwise than the policy
    check_start(policy, SPEC, Algorithm(hidden=[8], gru_size=4))
    assert learner.start_from(policy, earlier.state())
    (batch,) = batches(learner, 9)
    np.testing.assert_allclose(learner.q_values(batch), earlier.q_values(batch), atol=1e-4)
    assert_same(learner.policy().trunk, policy.trunk)
    with pytest.raises(UsageError, match=r"has a GRU of 4; set algorithm\.gru_size to 4"):
        check_start(policy, SPEC, Algorithm(hidden=[8]))
    with pytest.raises(UsageError, match=r"has no GRU; set algorithm\.gru_size to null"):
        check_start(make(gru_size=None, replay={}).policy(), SPEC, Algorithm(gru_size=4))


def test_a_gru_refuses_single_steps():
    with pytest.raises(UsageError, match="unit is timesteps"):
        make(replay={"unit": "timesteps"})


@pytest.mark.parametrize("fused", [True, False])
def test_bytes_in_memory_teach_what_the_same_floats_do(fused):
    image = make_spec(OBSERVATION_SPACES["uint8"])
    floats = make_spec(box(4, 4, dtype=np.float32))
    learners = [make("td3", spec, {}, gru_size=None, fused=fused) for spec in (image, floats)]
    for learner in learners:
        learner.train(random_batch(image, 30), updates=5)
    assert_same(*(learner.state() for learner in learners))

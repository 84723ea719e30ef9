"""The fused update against the torch one: the same batches and noise give the same state."""

import os
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary

from lexci.config.learning import PPO_KEYS, Algorithm
from lexci.learn.off_policy import backends
from lexci.learn.off_policy.backends import prepare_update, reason_against_fused
from lexci.learn.off_policy.fused import loop
from lexci.learn.off_policy.fused.compiling import prepare
from tests.fixtures.learners import OFF_POLICY
from tests.fixtures.samples import (
    ARM,
    OBSERVATION_SPACES,
    assert_same,
    box,
    camera_spec,
    make_spec,
    masked,
    random_batch,
)

SPEC = make_spec(box(3), box(2, low=2000, high=6000))
OPTIONS = [
    {},
    {"hidden": [], "batch_size": 1},
    {"hidden": [64, 64], "batch_size": 64},
    {"hidden": [83, 5, 128], "critic_hidden": [7, 101], "batch_size": 131},
    {"activation": "tanh", "actor_learning_rate": 0.02, "critic_learning_rate": 0.02},
    {"critic_layer_norm": False, "tau": 1.0, "gamma": 0.5},
    {"loss": "huber", "huber_delta": 0.05},
    {"l2": 0.1, "max_gradient_norm": 0.01},
    {"max_gradient_norm": None, "saturation_penalty": 1.0},
    {"scale_observations": False, "scale_rewards": False},
    {"critics": 1, "actor_delay": 3},
    {"critics": 2, "pessimism": 0.3},
    {"replay": {"capacity": 77, "prioritized": True, "alpha": 0.9, "beta_updates": 5}},
    {"replay": {"capacity": 50_000, "prioritized": True}},
    {"preset": "efficient"},
    {"average_actor": True, "novelty_bonus": 1.0, "gamma": 0.0, "critic_learning_rate": 0.3},
    {"behavior_cloning": 3.0},
    {"replay": {"capacity": 150, "mixup": {}, "neighbors": {"k": 3}}},
    {"replay": {"capacity": 150, "mixup": {}, "neighbors": {}, "prioritized": True}},
]
DETERMINISTIC_OPTIONS = [{"target_noise": 2.0, "target_noise_clip": 1.5}]
SAC_OPTIONS = [{"temperature": 1.0, "target_entropy": None}, {"target_entropy": 0.6}]
CHOICE_CASES = [
    ("ddpg", make_spec(box(3), Discrete(17, start=-3)), {"choice_temperature": 0.1}),
    ("td3", make_spec(masked(16), MultiBinary(8)), {"behavior_cloning": 0.03}),
    ("sac", make_spec(masked(2), Discrete(2)), {"replay": {"capacity": 150, "prioritized": True}}),
    ("sac", make_spec(masked(8), ARM), {"pessimism": 0.3, "behavior_cloning": 0.1}),
    ("td3", make_spec(masked(8), ARM), {"replay": {"capacity": 150, "mixup": {}, "neighbors": {}}}),
]


def make(name, fused, spec=SPEC, **options):
    defaults = {"hidden": [24, 24], "batch_size": 20, "replay": {"capacity": 150}}
    return OFF_POLICY[name](spec, fused=fused, **{**defaults, **options})


def exercise(learner, spec=SPEC):
    """All three modes, with weighted rows, uneven minibatches and a memory that wraps."""
    batches = [random_batch(spec, rows, seed) for seed, rows in enumerate((47, 140))]
    weighted = replace(batches[0], weights=np.linspace(0, 2, 47), priorities=np.arange(47.0))
    return [
        learner.train_on_given_batch(weighted.take(slice(3)), add_to_memory=False),
        learner.train(weighted, updates=2),
        learner.train_on_given_batch(batches[1].take(slice(23))),
        learner.train(batches[1], updates=1),
        learner.train_on_replay_memory(3),
    ]


def assert_close(fused, reference):
    """Adam's first moments are sums of the gradients, so these are compared too."""
    for part in ("state", "memory_state"):
        found, expected = getattr(fused, part)(), getattr(reference, part)()
        assert (found.values, found.arrays.keys()) == (expected.values, expected.arrays.keys())
        for name, values in expected.arrays.items():
            tolerance = 1e-3 * abs(values).max() + 1e-12
            np.testing.assert_allclose(found.arrays[name], values, atol=tolerance, err_msg=name)


def test_every_option_is_compared():
    compared = {key for options in OPTIONS + DETERMINISTIC_OPTIONS + SAC_OPTIONS for key in options}
    compared |= {key for _, _, options in CHOICE_CASES for key in options}
    assert Algorithm.model_fields.keys() - compared == {
        "name",
        "options",
        "device",
        "threads",
        "fused",
        "critic",
        "gru_size",
        "convolutions",
        "encoder",
        "random_shift",
        *PPO_KEYS,
    }


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, options) for name in OFF_POLICY for options in OPTIONS]
    + [(name, options) for name in ("ddpg", "td3") for options in DETERMINISTIC_OPTIONS]
    + [("sac", options) for options in SAC_OPTIONS],
    ids=str,
)
def test_both_updates_give_the_same_gradients_weights_and_priorities(name, options):
    fused, reference = make(name, True, **options), make(name, False, **options)
    assert type(fused.learner._update) is not type(reference.learner._update)
    for found, expected in zip(exercise(fused), exercise(reference), strict=True):
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-5)
    assert_close(fused, reference)


@pytest.mark.parametrize(("name", "spec", "options"), CHOICE_CASES)
def test_they_agree_on_discrete_and_mixed_actions(name, spec, options):
    learners = [make(name, fused, spec, **options) for fused in (True, False)]
    for found, expected in zip(*(exercise(each, spec) for each in learners), strict=True):
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-5)
    assert_close(*learners)
    batch = random_batch(spec)
    np.testing.assert_allclose(*(each.q_values(batch) for each in learners), atol=1e-3)
    assert len(loop.train.signatures) == 1


def test_they_agree_on_mixed_actions_beyond_their_bounds():
    spec = make_spec(box(3), ARM)
    batch, learners = random_batch(spec, 30), [make("td3", fused, spec) for fused in (True, False)]
    batch.actions[::2, 1] = 9000
    for learner in learners:
        learner.train(batch, updates=3)
    assert_close(*learners)


@pytest.mark.parametrize("space", [*OBSERVATION_SPACES.values(), box(3, dtype=np.longdouble)])
@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.longdouble])
def test_one_compiled_function_serves_every_kind_of_data(space, dtype):
    spec = make_spec(space, box(1, low=-1, high=1, dtype=dtype))
    fused, reference = make("sac", True, spec), make("sac", False, spec)
    exercise(fused, spec), exercise(reference, spec)
    assert_close(fused, reference)
    assert len(loop.train.signatures) == 1


@pytest.mark.parametrize(("activation", "bias"), [("relu", -9.0), ("relu", 3.0), ("tanh", 30.0)])
def test_they_agree_where_sigma_is_clipped_and_tanh_saturates(activation, bias):
    learners = [make("sac", fused, activation=activation) for fused in (True, False)]
    for learner in learners:
        state = learner.state()
        state.arrays["actor.2.bias"][2] = bias
        state.arrays["actor.0.bias"][:2] = bias, -bias
        learner.restore(state)
        exercise(learner)
    assert_close(*learners)


@pytest.mark.parametrize("name", OFF_POLICY)
@pytest.mark.parametrize("first", [True, False])
def test_a_checkpoint_moves_between_them(name, first):
    original, moved = make(name, first), make(name, not first, seed=5)
    batch = random_batch(SPEC, 50)
    original.train(batch, updates=5)
    moved.restore(original.state())
    moved.refill_memory([batch], 50, original.memory_state())
    assert_same(moved.state().values, original.state().values)
    original.train_on_replay_memory(5), moved.train_on_replay_memory(5)
    assert_close(moved, original)


def test_it_does_not_matter_how_updates_are_grouped_into_calls():
    replay = {"capacity": 99, "prioritized": True, "beta_updates": 20}
    learners = [make("sac", True, actor_delay=2, replay=replay) for _ in range(2)]
    for learner, calls in zip(learners, ([30], [1, 7, 22]), strict=True):
        learner.add_to_replay_memory(random_batch(SPEC, 50))
        for updates in calls:
            learner.train_on_replay_memory(updates)
    assert_same(*(learner.state() for learner in learners))


def test_other_threads_run_during_a_call():
    learner = make("ddpg", True)
    learner.train(random_batch(SPEC, 50), updates=1)
    learner.learner.updates_at_a_time = updates = 50_000
    steps, seen = learner.learner._update.parameters()["critic_steps"], set()
    thread = threading.Thread(target=learner.train_on_replay_memory, args=[updates])
    thread.start()
    while thread.is_alive():
        seen.add(int(steps[0]))
    assert seen - {1, 1 + updates}


def test_denormals_work_again_afterwards():
    exercise(make("ddpg", True))
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"name": "td3"}, "TD3 learns with the fused update"),
        ({"preset": "efficient"}, "learns with the fused update"),
        ({"fused": False}, "the torch update, since algorithm.fused is false"),
        ({"device": "cuda"}, "the torch update, since algorithm.device is cuda"),
        ({"threads": 2}, "the torch update, since algorithm.threads is 2"),
    ],
)
def test_it_says_which_update_runs_and_why(settings, said, caplog):
    with caplog.at_level("INFO", "lexci"):
        prepare_update(Algorithm(**settings))
    assert said in caplog.text


def test_nothing_is_compiled_or_announced_for_a_target_with_images(monkeypatch, caplog):
    monkeypatch.setattr(backends, "trouble_with_numba", lambda: pytest.fail("it compiles"))
    with caplog.at_level("INFO", "lexci"):
        prepare_update(Algorithm(), camera_spec())
    assert caplog.messages == [
        "DDPG learns with the torch update, since the networks have convolutions"
    ]


@pytest.mark.parametrize("broken", ["numba", "lexci.learn.off_policy.fused.compiling"])
def test_where_numba_fails_torch_takes_over(monkeypatch, broken):
    monkeypatch.setitem(sys.modules, broken, None)
    monkeypatch.setattr(backends, "trouble_with_numba", backends.trouble_with_numba.__wrapped__)
    assert "Numba does not work here" in reason_against_fused(Algorithm())
    assert type(make("ddpg", True).learner._update).__name__ == "TorchUpdate"


def test_another_process_finds_it_compiled_and_needs_no_torch():
    prepare()
    code = (
        "import sys; from lexci.learn.off_policy.fused import compiling, loop; import lexci;"
        "compiling.prepare(); lexci.SAC;"
        "print(len(loop.train.stats.cache_hits), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"1", b"False"]


def test_they_agree_on_a_processor_with_narrower_vectors_whose_cache_is_damaged(tmp_path):
    """Two things in one, since each takes a compilation."""
    env = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    code = (
        "from tests.learn.test_fused import *; from lexci.learn.off_policy.fused.simd import LANES;"
        "loop.train.enable_caching();"
        "open(loop.train._cache._cache_file._index_path, 'w').write('damaged');"
        "test_both_updates_give_the_same_gradients_weights_and_priorities('sac', OPTIONS[3]);"
        "print(LANES)"
    )
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.stdout == "4\n", done.stderr
    assert "cannot use the cache of compiled code" in done.stderr

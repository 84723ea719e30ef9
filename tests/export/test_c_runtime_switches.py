"""Discrete and recurrent policies in the C runtime, under the sanitizers."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary

from lexci.core.layers import GRU
from lexci.export.blob import policy_blob
from tests.export.c_driver import (
    BAD_ARGUMENT,
    BUSY,
    GAUSSIAN,
    NO_CHOICE,
    NONE,
    NOT_FINITE,
    OK,
    POLICY,
    UNSUPPORTED,
    UNTOUCHED,
)
from tests.export.test_c_runtime import (
    CENTRE,
    HALF,
    LOOPS,
    STORED,
    assert_close,
    observations_of,
    sealed,
    spec_of,
)
from tests.fixtures.samples import ARM, box, make_spec, masked, rich_policy

GEARS = Discrete(5, start=-1)
MASKED = make_spec(Dict({"a": box(2), "action_mask": MultiBinary(5)}), GEARS)
SEEN = np.array([0.3, -0.4, 1, 0, 1, 1, 0])


def wide_policy(spec):
    """Two GRUs in a row: one of a whole block and more, one narrower than the actions' inputs."""
    policy, rng = rich_policy(spec), np.random.default_rng(1)

    def gru(inputs, size):
        shapes = (3 * size, inputs), 3 * size, (3 * size, size), 3 * size
        return GRU(*(rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes))

    return policy.replace(trunk=(gru(policy.trunk[0].weight.shape[1], 19), gru(19, 4)))


def test_without_its_switch_such_a_blob_is_unsupported(c):
    for spec, recurrent in ((make_spec(box(3), GEARS), False), (make_spec(box(3)), True)):
        c.ok("init", 3, 1, 1000)
        assert c.status("load", policy_blob(rich_policy(spec, recurrent=recurrent))) == UNSUPPORTED


@pytest.mark.parametrize("loop", LOOPS)
def test_a_recurrent_policy_acts_like_numpy_and_each_episode_starts_afresh(full, loop):
    policy = wide_policy(spec_of(**LOOPS[loop]))
    base = CENTRE if policy.spec.loop.max_correction else None
    full.start(policy)
    for episode in range(2):
        assert full.ok("memory").tolist() == [0] * (2 + 19 + 4)
        for observation in observations_of(30, seed=episode):
            assert_close(full.ok("act", observation, base), policy.act(observation, base))
        assert full.status("evaluate", policy.spec.input_size, [0] * policy.spec.input_size) == BUSY
        policy.reset()
        full.ok("end")
        full.ok("begin")


def test_the_memory_follows_the_warm_up_and_sees_the_noisy_action(full):
    policy, observations = wide_policy(spec_of()), observations_of(40)
    full.start(policy, POLICY, 0, 0, 10, 1)
    likelihoods, _, _, proposed = full.episode(observations)
    assert np.abs((proposed - CENTRE) / HALF).max() > 1
    expected = policy.distribution(observations, proposed).log_likelihood(proposed)
    assert likelihoods[10:] == pytest.approx(expected[10:], abs=1e-3)


@pytest.mark.parametrize("random_steps", [0, 3000])
def test_discrete_draws_have_their_probabilities_and_heed_the_mask(full, random_steps):
    policy = rich_policy(MASKED, recurrent=False)
    logits = policy.heads["logits"].rows(policy.features(SEEN[None]))[0]
    odds = SEEN[2:] * (1 if random_steps else np.exp(logits))
    odds /= odds.sum()
    full.start(policy, POLICY, 0, 0, random_steps, 1)
    likelihoods, flags, applied, proposed = full.episode([SEEN] * 3000)
    entries = (applied[:, 0] + 1).astype(int)
    assert np.bincount(entries, minlength=5) / 3000 == pytest.approx(odds, abs=0.03)
    assert likelihoods == pytest.approx(np.log(odds[entries]), abs=1e-5)
    assert full.ok("probabilities") == pytest.approx(odds, abs=1e-6)
    assert np.array_equal(applied, proposed) and not flags.any()


@pytest.mark.parametrize("kind", [POLICY, GAUSSIAN])
def test_a_mixed_action_is_drawn_with_the_likelihood_that_it_reports(full, kind):
    spec, seen = make_spec(masked(8), ARM), np.array([1, 0, 1, 1, 1, 0, 1, 1, 0.3, -0.4])
    policy = rich_policy(spec, recurrent=False)
    full.start(policy, kind, 0.3, 0, 0, 1)
    likelihoods, _, _, proposed = full.episode([seen] * 1000)
    among, chosen = policy.distribution(seen[None]), spec.chosen(proposed)
    odds = np.hstack([each.probabilities[0] for each in among.categoricals])
    gaussian = among.gaussian
    if kind == GAUSSIAN:  # each value has two allowed choices
        odds = 0.7 * spec.chosen(among.mode())[0] + 0.15 * seen[:8]
        gaussian = replace(gaussian, log_sigma=np.log([0.3] * 3))
    assert chosen.mean(axis=0) == pytest.approx(odds, abs=0.05) and not chosen[:, [1, 5]].any()
    expected = gaussian.log_likelihood(proposed[:, 1:4]) + np.log(odds**chosen).sum(axis=1)
    assert likelihoods == pytest.approx(expected, abs=1e-3)


def test_no_blob_with_several_values_leads_the_runtime_astray(full):
    rng = np.random.default_rng(0)
    blob = np.frombuffer(policy_blob(rich_policy(make_spec(masked(8), ARM))), "<u4")
    full.ok("init", 10, 6, 200)
    taken = 0
    for at in np.flatnonzero(blob < 100):
        for odd in (0, 1, 2, 3, 8, 65535, 2**32 - 1):
            if full.status("load", sealed(np.where(np.arange(len(blob)) == at, odd, blob))) == OK:
                taken += 1
                full("explore", rng.choice([NONE, POLICY]), 0, 0, rng.integers(2), 1)
                status, action = full("act", rng.uniform(0.1, 1, 10))
                assert status != OK or np.isfinite(action).all()
                full.ok("end")
    assert taken > 20


def test_a_discrete_recurrent_policy_with_a_delay_acts_like_numpy(full):
    policy = wide_policy(make_spec(box(3), GEARS, delay=2, history=1, rest_action=(2.0,)))
    full.start(policy)
    likelihoods, _, applied, _ = full.episode(observations := observations_of(60))
    assert applied[:, 0].tolist() == [policy.act(observation) for observation in observations]
    assert len(set(applied[2:, 0])) > 1 and np.isnan(likelihoods).all()


def test_the_devices_limits_forbid_choices_and_none_left_gives_no_action(full):
    policy = rich_policy(MASKED, recurrent=False)
    full.start(policy)
    full.ok("end")
    full.ok("limits", [-0.5], [2.5], [1], [0])
    assert full.status("begin") == BAD_ARGUMENT  # a rate limit
    full.ok("limits", [-0.5], [2.5])
    full.ok("explore", NONE, 0, 0, 100, 1)
    assert set(full.episode([SEEN] * 50)[2][:, 0]) == {1, 2}
    for mask in ([0, 0, 0, 0, 0], [1, 0, 0, 0, 1]):
        status, action = full("act", [0, 0, *mask])
        assert (status, *action) == (NO_CHOICE, UNTOUCHED)
    vast = replace(policy.heads["logits"], weight=np.full((5, 4), 3e38, "f4"))
    policy.trunk[0].bias[:] = 99
    full.start(policy.replace(heads={"logits": vast}))
    assert full.status("act", SEEN) == NOT_FINITE


def test_no_such_blob_leads_the_runtime_astray(full):
    rng = np.random.default_rng(0)
    specs = [MASKED, make_spec(box(7), GEARS, delay=1, rest_action=(0.0,)), make_spec(box(7))]
    blobs = [policy_blob(rich_policy(spec, recurrent=r)) for spec in specs for r in (False, True)]
    odd = [0, 1, 2, 3, 4, 5, 6, 12, 16, 65535, 65536, 2**31, 2**32 - 1, 0x7F7FFFFF, 0x3F000000]
    full.ok("init", 7, 1, 80)
    full.ok("limits", [-1], [3])
    taken = 0
    for _ in range(2000):
        words = np.frombuffer(blobs[rng.integers(len(blobs))], "<u4").copy()
        at = rng.choice(np.flatnonzero(words < 100)) if rng.random() < 0.7 else rng.integers(60)
        words[at] = rng.choice(odd)
        length = rng.integers(3, len(words) + 9) if rng.random() < 0.1 else len(words)
        if full.status("load", sealed(np.resize(words, length))) == OK:
            taken += 1
            full("explore", rng.choice([NONE, POLICY]), 0, 0, rng.integers(2), 1)
            for _ in range(3):
                status, [action] = full("act", rng.normal(size=7))
                assert status != OK or (-1 <= action <= 3 and not (words[5] and action % 1))
            full.ok("end")
    assert 200 < taken < 1500


def test_a_stored_blob_with_a_mixed_action_still_runs(full):
    """Its logits are -speed, 0 and speed. Its pedal is 50 + 12.5 speed."""
    full.ok("init", 4, 2, 100)
    full.ok("load", (STORED.parents[1] / "v2/gearbox.blob").read_bytes())
    full.ok("begin")
    assert full.ok("act", [1, 1, 1, 2]).tolist() == [3, 75]
    assert full.ok("act", [1, 1, 0, 1]).tolist() == [2, 62.5]


def test_a_stored_discrete_recurrent_blob_of_version_1_still_runs(full):
    full.ok("init", 7, 1, 100)
    full.ok("load", STORED.with_name("gears.blob").read_bytes())
    full.ok("begin")
    assert [full.ok("act", SEEN)[0] for _ in range(3)] == [2, 2, 2]
    assert full.ok("probabilities") == pytest.approx(
        [0.331728, 0.0, 0.283599, 0.384674, 0.0], abs=1e-5
    )

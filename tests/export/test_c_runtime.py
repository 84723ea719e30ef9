"""The C runtime, built with the sanitizers, against NumPy and against densities worked out here."""

import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Dict

from lexci.core.errors import DataError
from lexci.core.layers import Dense
from lexci.core.policy import Policy
from lexci.export.blob import policy_blob
from tests.export.c_driver import (
    BAD_ARGUMENT,
    BAD_BLOB,
    BAD_CHECKSUM,
    BUSY,
    FULL,
    GAUSSIAN,
    NONE,
    NOT_FINITE,
    NOT_READY,
    OK,
    ORNSTEIN_UHLENBECK,
    POLICY,
    TOO_LARGE,
    TRIPPED,
    UNSUPPORTED,
    UNTOUCHED,
    WRONG_SHAPE,
)
from tests.fixtures.samples import box, make_spec

STORED = Path(__file__).parents[1] / "fixtures/stored/v1/policy.blob"

LOW, HIGH = np.array([-2.0, 100.0]), np.array([2.0, 130.0])
CENTRE, HALF = (HIGH + LOW) / 2, (HIGH - LOW) / 2
LOOPS = {
    "plain": {},
    "history": {"history": 3},
    "delay": {"delay": 2, "rest_action": (0.5, 101.0)},
    "rate": {"max_change": (0.2, 3.0), "rest_action": (0.5, 101.0)},
    "residual": {"max_correction": (0.5, 4.0)},
    "all": {
        "history": 2,
        "delay": 3,
        "max_change": (0.2, 3.0),
        "rest_action": (0.5, 101.0),
        "max_correction": (0.5, 4.0),
    },
}


def spec_of(observations=None, **loop):
    return make_spec(observations or box(3), box(2, low=LOW, high=HIGH), **loop)


def policy_of(spec, seed=0, hidden=(19, 8), heads=("mean",), **changes):
    """Widths that are and are not a multiple of the runtime's block of 16."""
    rng = np.random.default_rng(seed)

    def dense(inputs, outputs, activation):
        weight = rng.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)
        return Dense(weight, rng.normal(0, 0.2, outputs).astype(np.float32), activation)

    sizes = (spec.input_size, *hidden)
    fed_back = spec.loop.delay + bool(spec.loop.max_change)
    seen = spec.input_size - fed_back * spec.action.size
    settings = {
        "version": seed,
        "input_mean": np.concatenate([rng.normal(size=seen), *[CENTRE] * fed_back]),
        "input_scale": np.concatenate([rng.uniform(1, 2, seen), *[HALF] * fed_back]),
        "input_clip": 2.0,
        "trunk": tuple(map(dense, sizes, hidden, ("relu", "tanh", "linear"))),
        "heads": {
            name: dense(sizes[-1], spec.action.size, "tanh" if name == "mean" else "linear")
            for name in heads
        },
    }
    return Policy(spec=spec, **{**settings, **changes})


def sealed(words):
    """A blob from its words, with the right length and checksum."""
    words = np.array(words, "<u4")
    words[2] = 4 * len(words)
    words[-1] = zlib.crc32(words[:-1].tobytes())
    return words.tobytes()


def changed(blob, index, value):
    words = np.frombuffer(blob, "<u4").copy()
    words[index] = np.float32(value).view("<u4") if isinstance(value, float) else value
    return sealed(words)


both_precisions = pytest.mark.parametrize("c", ["float", "double"], indirect=True)


def observations_of(steps, size=3, seed=1):
    return np.random.default_rng(seed).normal(0, 2, (steps, size)).astype(np.float32).astype(float)


def assert_close(found, expected, span=HIGH - LOW):
    assert np.max(np.abs(found - expected) / span) < 1e-5


def gaussian_log_density(values, spread):
    return np.sum(-0.5 * (values / spread) ** 2 - np.log(spread * np.sqrt(2 * np.pi)), axis=-1)


@both_precisions
@pytest.mark.parametrize("loop", LOOPS)
def test_two_episodes_give_the_actions_that_numpy_gives(c, loop):
    policy = policy_of(spec_of(**LOOPS[loop]))
    c.start(policy)
    for episode in range(2):
        rng = np.random.default_rng(episode)
        for observation in observations_of(20, seed=episode):
            base = rng.uniform(LOW, HIGH) if policy.spec.loop.max_correction else None
            assert_close(c.ok("act", observation, base), policy.act(observation, base))
        policy.reset()
        c.ok("end")
        c.ok("begin")


def test_the_history_leaves_out_the_desired_goal(c):
    signals = Dict({"achieved_goal": box(2), "desired_goal": box(2), "speed": box(1)})
    policy = policy_of(spec_of(signals, history=2))
    c.start(policy)
    for flat in observations_of(8, 5):
        observation = {"achieved_goal": flat[:2], "desired_goal": flat[2:4], "speed": flat[4:]}
        assert_close(c.ok("act", flat), policy.act(observation))


@pytest.mark.parametrize("hidden", [(), (1,), (64, 64, 7)])
def test_the_network_alone_takes_the_context_as_input(c, hidden):
    policy = policy_of(spec_of(history=1), hidden=hidden)
    c.start(policy)
    for values in observations_of(8, 6):
        assert_close(c.ok("evaluate", 6, values), CENTRE + HALF * policy.mean(values))


@pytest.mark.parametrize(("c", "dtype"), [("float", "f4"), ("double", "f8")], indirect=["c"])
def test_a_small_signal_on_a_large_offset_keeps_its_digits(c, dtype):
    mean, scale = np.array([101_325.003, 101_325.004, 1e7 + 0.4]), np.array([500.0, 0.5, 20.0])
    policy = policy_of(spec_of(box(3, dtype=dtype)), input_mean=mean, input_scale=scale)
    c.start(policy)
    for observation in (mean + scale * observations_of(30) / 2).astype(dtype):
        assert_close(c.ok("act", observation.astype(float)), policy.act(observation))


def test_the_tanh_is_as_close_as_the_source_says(c):
    head = Dense(np.ones((1, 1), np.float32), np.zeros(1, np.float32), "tanh")
    scaling = {"input_mean": np.zeros(1), "input_scale": np.ones(1), "input_clip": np.inf}
    c.start(Policy(spec=make_spec(), version=0, trunk=(), heads={"mean": head}, **scaling))
    for x in np.float32([0, *np.geomspace(1e-8, 1e3, 300), *-np.geomspace(1e-8, 1e3, 300)]):
        assert abs(c.ok("evaluate", 1, float(x))[0] - np.tanh(float(x))) < 2e-7


@both_precisions
def test_rounding_never_carries_an_action_past_its_bounds(c):
    policy = policy_of(make_spec(box(3), box(1, low=-0.1, high=0.3)))
    c.start(policy, GAUSSIAN, 100, 0, 0, 1)
    actions = [c.ok("act", observation)[0] for observation in observations_of(30)]
    assert -0.1 <= min(actions) < -0.0999999 and 0.2999999 < max(actions) <= 0.3


def test_the_warm_up_is_uniform_and_then_the_policy_takes_over(c):
    policy, observations = policy_of(spec_of()), observations_of(1001)
    c.start(policy, NONE, 0, 0, 1000, 5)
    likelihoods, _, applied, _ = c.episode(observations)
    shares = np.sort((applied[:-1] - LOW) / (HIGH - LOW), axis=0)
    assert np.abs(shares - np.linspace(0, 1, 1000)[:, None]).max() < 0.06
    assert likelihoods[:-1] == pytest.approx(-np.log(4 * 30), abs=1e-5)
    assert_close(applied[-1], policy.act(observations[-1]))
    assert np.isnan(likelihoods[-1])


@pytest.mark.parametrize(("kind", "memory"), [(GAUSSIAN, 0.0), (ORNSTEIN_UHLENBECK, 0.7)])
def test_noise_has_its_spread_and_its_density_given_the_past(c, kind, memory):
    policy, observations = policy_of(spec_of()), observations_of(3002)
    c.start(policy, kind, 0.4, 0.3, 2, 7)
    likelihoods, flags, applied, proposed = (column[2:] for column in c.episode(observations))
    noise = (proposed - CENTRE) / HALF - [policy.mean(values) for values in observations[2:]]
    assert noise.std(axis=0) == pytest.approx(0.4, rel=0.07)
    new, spread = noise[1:] - memory * noise[:-1], 0.4 * np.sqrt(1 - memory**2)
    assert np.abs(np.corrcoef([*new.T, *noise[:-1].T])[:2] - np.eye(2, 4)).max() < 0.07
    quantiles = np.quantile(new / spread, [0.02275, 0.15866, 0.5, 0.84134, 0.97725])
    assert quantiles == pytest.approx([-2, -1, 0, 1, 2], abs=0.1)
    first = gaussian_log_density(noise[0] * HALF, 0.4 * HALF)
    later = gaussian_log_density(new * HALF, spread * HALF)
    assert likelihoods == pytest.approx([first, *later], abs=1e-3)
    assert np.array_equal(applied, np.clip(proposed, LOW, HIGH))
    assert flags.any() and np.array_equal(flags, (applied != proposed).any(axis=1))


def test_a_policy_with_its_own_spread_explores_before_the_tanh(c):
    policy, observations = policy_of(spec_of(), heads=("mean", "log_sigma")), observations_of(1500)
    policy.heads["log_sigma"].bias[:] = -1.5, -5
    c.start(policy, POLICY, 0, 0, 0, 3)
    likelihoods, _, _, proposed = c.episode(observations)
    x = np.clip((observations - policy.input_mean) / policy.input_scale, -2, 2)
    hidden = [policy.trunk[1](policy.trunk[0](row)) for row in x.astype(np.float32)]
    mean = np.array([replace(policy.heads["mean"], activation="linear")(row) for row in hidden])
    spread = np.exp(np.clip([policy.heads["log_sigma"](row) for row in hidden], -5, 2))
    u = (proposed - CENTRE) / HALF
    assert ((np.arctanh(u) - mean) / spread).std(axis=0) == pytest.approx(1, rel=0.06)
    slope = np.log(HALF * (1 - u**2)).sum(axis=1)
    expected = gaussian_log_density(np.arctanh(u) - mean, spread) - slope
    assert likelihoods == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("loop", ["plain", "residual"])
def test_a_clipped_gaussian_explores_with_the_density_of_its_unclipped_proposal(c, loop):
    policy = policy_of(spec_of(**LOOPS[loop]), heads=("mean", "log_sigma"))
    policy.heads["mean"] = replace(policy.heads["mean"], activation="linear")
    observations, base = observations_of(1000), CENTRE if loop == "residual" else None
    c.start(policy, POLICY, 0, 0, 0, 3)
    likelihoods, flags, applied, proposed = c.episode(observations, base)
    features, half = policy.features(observations), policy.spec.policy_range[1]
    spread = np.exp(np.clip(policy.heads["log_sigma"].rows(features), -5, 2)) * half
    noise = proposed - CENTRE - half * policy.heads["mean"].rows(features)
    assert (noise / spread).std(axis=0) == pytest.approx(1, rel=0.07)
    assert likelihoods == pytest.approx(gaussian_log_density(noise, spread), abs=1e-3)
    assert np.array_equal(applied, np.clip(proposed, CENTRE - half, CENTRE + half))
    assert 0.2 < flags.mean() < 0.9


def test_a_seed_repeats_its_noise_and_another_does_not(c):
    def actions(seed):
        c.start(policy_of(spec_of()), GAUSSIAN, 0.1, 0, 0, seed)
        return c.episode(observations_of(5))[3]

    assert np.array_equal(actions(1), actions(1)) and not np.any(actions(1) == actions(2))


def test_noise_cannot_take_a_correction_past_its_bound(c):
    c.start(policy_of(spec_of(**LOOPS["residual"])), GAUSSIAN, 5, 0, 0, 1)
    _, flags, applied, proposed = c.episode(observations_of(30), base=CENTRE)
    assert np.array_equal(applied, np.clip(proposed, [-0.5, 111], [0.5, 119]))
    assert flags.any() and np.array_equal(flags, (applied != proposed).any(axis=1))
    assert c("recording")[1][-2:].tolist() == CENTRE.tolist()
    assert c.status("act", np.zeros(3)) == BAD_ARGUMENT
    assert c.status("act", np.zeros(3), [np.nan, 0]) == NOT_FINITE


@pytest.mark.parametrize(
    "exploration",
    [
        (POLICY, 0, 0),  # without a log_sigma head
        (GAUSSIAN, -1, 0),
        (GAUSSIAN, np.nan, 0),
        (ORNSTEIN_UHLENBECK, 1, 0),
        (ORNSTEIN_UHLENBECK, 1, 1.5),
        (9, 1, 1),
    ],
)
def test_an_exploration_that_cannot_be_starts_no_episode(c, exploration):
    c.start(policy_of(spec_of()))
    c.ok("end")
    assert c.status("explore", *exploration, 0, 0) == BAD_ARGUMENT
    assert c.status("act", np.zeros(3)) == NOT_READY


def test_the_devices_own_limits_hold_whatever_the_blob_allows(c):
    low, high, change, rest = [-1, 110], [0.5, 112], [0.25, np.inf], [0, 111]
    c.start(policy_of(spec_of()))
    assert c.status("limits", low, high) == BUSY
    c.ok("end")
    c.ok("limits", low, high, change)
    assert c.status("begin") == BAD_ARGUMENT  # nobody says where the rate limit starts
    c.ok("limits", low, high, change, rest)
    for bad in ((high, low), ([np.nan, 0], high), (low, high, [0, 1])):
        assert c.status("limits", *bad) == BAD_ARGUMENT
    c.ok("explore", NONE, 0, 0, 100, 1)
    _, flags, applied, proposed = c.episode(observations_of(100))
    for step in range(100):
        bounded = np.clip(proposed[step], low, high)
        rest = np.clip(bounded, np.subtract(rest, change), np.add(rest, change))
        assert applied[step] == pytest.approx(rest, abs=1e-6)
        assert flags[step] == any(bounded != proposed[step]) + 2 * any(bounded != rest)


def test_no_action_comes_of_a_bad_observation_or_an_overflow(c):
    policy = policy_of(spec_of(), hidden=(4, 4))
    c.start(policy)
    c.ok("end")
    c.ok("limits", None, None, None, None, [-1, -np.inf, -np.inf], [np.inf, np.inf, 5])
    c.ok("begin")
    c.ok("act", [-1, 1e30, 5])
    for observation, expected in [
        ([-1.01, 0, 0], TRIPPED),
        ([0, 0, 5.01], TRIPPED),
        ([0, np.nan, 0], NOT_FINITE),
        ([0, np.inf, 0], NOT_FINITE),
    ]:
        status, action = c("act", observation)
        assert (status, *action) == (expected, UNTOUCHED, UNTOUCHED)
    policy.trunk[0].weight[:], policy.trunk[1].weight[:] = 3e38, [1, -1, 1, -1]
    c.start(policy)
    status, action = c("act", [9, 9, 9])
    assert (status, *action) == (NOT_FINITE, UNTOUCHED, UNTOUCHED)


def test_the_recorder_keeps_each_step_until_it_is_full(c):
    policy = policy_of(spec_of())
    c.start(policy)
    assert c.status("record_begin", 2, [1, 2, 3]) == FULL
    c.ok("record_begin", 3 + 2 * 10 + 9, [1, 2, 3])
    assert c.status("record", 0, [0, 0, 0]) == NOT_READY
    first = c.ok("act", [1, 2, 3])
    c.ok("record", -1, [4, 5, 6])
    second = c.ok("act", [4, 5, 6])
    c.ok("record", -2, [7, 8, 9])
    assert c.status("record", -3, [0, 0, 0]) == FULL
    steps, values = c("recording")
    rows = [4, 5, 6, -1, np.nan, 0, *first, *first, 7, 8, 9, -2, np.nan, 0, *second, *second]
    assert steps == 2 and np.array_equal(values, [1, 2, 3, *rows], equal_nan=True)


def test_a_policy_is_swapped_only_between_episodes(c):
    old, new = policy_of(spec_of(), 1), policy_of(spec_of(), 2, hidden=(5,), version=2**40)
    c.start(old)
    assert c("load", policy_blob(new)) == (BUSY, 1)
    assert_close(c.ok("act", np.ones(3)), old.act(np.ones(3)))
    c.ok("end")
    assert c("load", policy_blob(new)) == (OK, 2**40)
    c.ok("begin")
    assert_close(c.ok("act", np.ones(3)), new.act(np.ones(3)))


def test_a_bad_blob_is_named_and_the_old_policy_stays(c):
    old, blob = policy_of(spec_of(), 1), policy_blob(policy_of(spec_of(), 2))
    first_layer = 15 + 3 * 3 + 10 * 2
    c.start(old)
    c.ok("end")
    for bad, expected in [
        (b"", BAD_BLOB),
        (blob[:-4], BAD_BLOB),
        (blob + b"\0", BAD_BLOB),
        (b"LXCA" + blob[4:], BAD_BLOB),
        (blob[:300] + bytes([blob[300] ^ 1]) + blob[301:], BAD_CHECKSUM),
        (changed(blob, 1, 2), UNSUPPORTED),  # the version
        (changed(blob, 5, 1), UNSUPPORTED),  # the kind of action
        (changed(blob, first_layer, 1), UNSUPPORTED),  # the kind of layer
        (changed(blob, 17, 0.0), BAD_BLOB),  # a scale
        (changed(blob, -2, np.nan), BAD_BLOB),  # a weight
        (policy_blob(policy_of(spec_of(box(4)))), WRONG_SHAPE),
        (policy_blob(policy_of(spec_of(), hidden=(20,))), TOO_LARGE),
    ]:
        assert c("load", bad) == (expected, 1)
    c.ok("begin")
    assert_close(c.ok("act", np.ones(3)), old.act(np.ones(3)))


def test_no_blob_leads_the_runtime_astray_even_with_a_right_checksum(c):
    rng = np.random.default_rng(0)
    specs = [spec_of(**loop) for loop in LOOPS.values()]
    blobs = [policy_blob(policy_of(s, hidden=(3, 2), heads=("mean", "log_sigma"))) for s in specs]
    odd = [0, 1, 2, 3, 8, 15, 255, 65535, 65536, 2**31, 2**32 - 1, 0x7F7FFFFF, 0x7F800000]
    c.ok("init", 3, 2, 200)
    c.ok("limits", LOW, HIGH)
    taken = 0
    for _ in range(2000):
        words = np.frombuffer(blobs[rng.integers(len(blobs))], "<u4").copy()
        counts = np.flatnonzero(words < 100)
        for _ in range(rng.integers(1, 3)):
            at = rng.choice(counts) if rng.random() < 0.7 else rng.integers(len(words))
            words[at] = rng.choice(odd) if rng.random() < 0.8 else rng.integers(2**32)
        length = rng.integers(3, len(words) + 9) if rng.random() < 0.2 else len(words)
        if c.status("load", sealed(np.resize(words, length))) == OK:
            taken += 1
            c("explore", rng.integers(4), 0.3, 0.2, 0, 1)
            for base in (None, CENTRE) * 2:
                status, action = c("act", rng.normal(size=3), base)
                assert status != OK or np.all((action >= LOW) & (action <= HIGH))
            c.ok("end")
    assert 200 < taken < 1500


def test_a_stored_blob_of_version_1_still_runs(c):
    c.ok("init", 3, 2, 100)
    assert c("load", STORED.read_bytes()) == (OK, 7)
    c.ok("begin")
    actions = [c.ok("act", [1, step, -1], CENTRE) for step in range(20)]
    assert_close(actions[-1], [-0.024999, 116.182453])


def test_the_blob_begins_and_ends_as_documented():
    blob = policy_blob(policy_of(spec_of(**LOOPS["all"]), version=9))
    header = (b"LXCB", 1, len(blob), 9, 0, 7, 3, 2, 2, 3, 0, 0, 3, 2.0)
    assert struct.unpack_from("<4sIIQ9If", blob) == header
    assert struct.unpack("<I", blob[-4:]) == (zlib.crc32(blob[:-4]),)


def test_a_policy_beyond_the_runtime_is_refused():
    with pytest.raises(DataError, match="up to 65,535 values, not 65,536"):
        policy_blob(policy_of(spec_of(), hidden=(65536,)))
    with pytest.raises(DataError, match="beyond float32"):
        policy_blob(policy_of(spec_of(), input_mean=np.full(3, 1e39)))

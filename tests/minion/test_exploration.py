import math
from statistics import NormalDist

import numpy as np
import pytest

from lexci.core.job import Exploration
from lexci.core.layers import Dense
from lexci.minion.control.exploration.explorer import Explorer
from tests.minion.fakes import HIGH, LOW, Counter, Rig, make_job

SEEN = np.array([1.0, 2.0])
HALF_RANGE = (HIGH - LOW) / 2


@pytest.fixture
def policy():
    return Rig(Counter(action_shape=(2,))).policy


def draw(explorer, steps):
    actions, densities = zip(*(explorer.propose(SEEN) for _ in range(steps)), strict=True)
    return np.array(actions), np.array(densities)


def log_normal(values, means, deviation):
    pairs = zip(values, means, strict=True)
    return sum(math.log(NormalDist(float(mean), deviation).pdf(value)) for value, mean in pairs)


def test_the_warm_up_is_uniform_over_the_bounds_and_then_the_policy_takes_over(policy):
    explorer = Explorer(make_job(exploration=Exploration(random_steps=4000)), policy)
    actions, densities = draw(explorer, 4000)
    counts, _ = np.histogram(actions, bins=8, range=(LOW, HIGH))
    assert counts.sum() == 8000 and np.abs(counts - 1000).max() < 120
    np.testing.assert_allclose(densities, math.log(1 / (HIGH - LOW) ** 2))
    action, density = explorer.propose(SEEN)
    assert action == pytest.approx(policy.act(SEEN)) and math.isnan(density)


@pytest.mark.parametrize(("kind", "memory"), [("gaussian", 0.0), ("ornstein_uhlenbeck", 0.7)])
def test_noise_has_the_stated_spread_and_memory_and_its_likelihood_fits(policy, kind, memory):
    explorer = Explorer(make_job(exploration=Exploration(kind, 0.2, theta=0.3)), policy)
    actions, densities = draw(explorer, 10_000)
    noise, deviation = actions - policy.act(SEEN), 0.2 * HALF_RANGE
    assert np.abs(noise.mean(axis=0)).max() < 0.1 * deviation
    assert noise.std(axis=0) == pytest.approx([deviation] * 2, rel=0.05)
    assert np.corrcoef(noise[1:, 0], noise[:-1, 0])[0, 1] == pytest.approx(memory, abs=0.04)
    assert np.corrcoef(noise.T)[0, 1] == pytest.approx(0, abs=0.06)
    given_past = deviation * math.sqrt(1 - memory**2)
    expected = [log_normal(noise[0], [0, 0], deviation)]
    expected += [log_normal(noise[n], memory * noise[n - 1], given_past) for n in range(1, 300)]
    np.testing.assert_allclose(densities[:300], expected, atol=1e-3)


def test_correlated_noise_carries_on_into_the_next_fragment(policy):
    noise = Exploration("ornstein_uhlenbeck", 0.5, theta=1e-8)
    first = Explorer(make_job(0, exploration=noise), policy)
    last = draw(first, 5)[0][-1]
    assert Explorer(make_job(1, exploration=noise), policy, first.carryover()).propose(SEEN)[0] == (
        pytest.approx(last, abs=1)
    )


def test_the_jobs_seed_decides_the_noise(policy):
    noise = Exploration("gaussian", 0.2, random_steps=3)
    first, again, other = (
        draw(Explorer(make_job(seed=seed, exploration=noise), policy), 6)[0] for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).all()


def test_a_stochastic_policy_explores_with_its_own_sigma_and_the_density_fits(policy):
    mean = policy.heads["mean"]
    log_sigma = Dense(np.zeros_like(mean.weight), np.array([-0.5, -50], np.float32), "linear")
    policy.heads["log_sigma"] = log_sigma
    actions, densities = draw(Explorer(make_job(exploration=Exploration("policy")), policy), 5000)
    squashed = (actions - LOW) / HALF_RANGE - 1
    centre, sigmas = np.arctanh(policy.mean(SEEN)), np.exp([-0.5, -5])
    assert np.arctanh(squashed).mean(axis=0) == pytest.approx(centre, abs=0.03)
    assert np.arctanh(squashed).std(axis=0) == pytest.approx(sigmas, rel=0.05)
    for values, density in zip(squashed[:20], densities, strict=False):
        normals = map(NormalDist, centre.tolist(), sigmas)
        each = [n.pdf(math.atanh(v)) / (1 - v**2) for n, v in zip(normals, values, strict=True)]
        assert density == pytest.approx(math.log(math.prod(each) / HALF_RANGE**2), abs=1e-3)


def test_a_policy_s_own_noise_keeps_its_spread_when_it_is_correlated(policy):
    mean = policy.heads["mean"]
    policy.heads["log_sigma"] = Dense(0 * mean.weight, np.full(2, -1.0, np.float32), "linear")
    job = make_job(exploration=Exploration("policy", correlation=0.7))
    actions, densities = draw(Explorer(job, policy), 10_000)
    squashed, sigma = (actions - LOW) / HALF_RANGE - 1, math.exp(-1)
    noise = np.arctanh(squashed) - np.arctanh(policy.mean(SEEN))
    assert noise.std(axis=0) == pytest.approx([sigma] * 2, rel=0.05)
    assert np.corrcoef(noise[1:, 0], noise[:-1, 0])[0, 1] == pytest.approx(0.7, abs=0.04)
    expected = [log_normal(noise[0], [0, 0], sigma)]
    expected += [log_normal(noise[n], 0.7 * noise[n - 1], sigma * 0.51**0.5) for n in range(1, 99)]
    slopes = np.log(HALF_RANGE * (1 - squashed[:99] ** 2)).sum(axis=1)
    np.testing.assert_allclose(densities[:99], expected - slopes, atol=1e-3)


def test_min_sigma_widens_only_the_noise_that_is_narrower_and_the_densities_follow(policy):
    mean = policy.heads["mean"]
    policy.heads["log_sigma"] = Dense(0 * mean.weight, np.float32([-3, -0.5]), "linear")
    job = make_job(exploration=Exploration("policy", min_sigma=0.3))
    actions, densities = draw(Explorer(job, policy), 5000)
    squashed, sigmas = (actions - LOW) / HALF_RANGE - 1, [0.3, math.exp(-0.5)]
    noise = np.arctanh(squashed) - np.arctanh(policy.mean(SEEN))
    assert noise.std(axis=0) == pytest.approx(sigmas, rel=0.05)
    expected = sum(math.log(NormalDist(0, s).pdf(n)) for n, s in zip(noise[0], sigmas, strict=True))
    slope = np.log(HALF_RANGE * (1 - squashed[0] ** 2)).sum()
    assert densities[0] == pytest.approx(expected - slope, abs=1e-3)

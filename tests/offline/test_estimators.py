"""The estimators, against worked examples and plain loops."""

import numpy as np
import pytest

from lexci.offline.evaluation.estimators import Returns, resamples


def estimates(rewards, ratios, terminated, gamma=1.0, shares=None, q=None, v=None):
    """Episodes are lists of unequal length."""
    lengths = np.array([len(row) for row in rewards])

    def table(rows):
        return np.array([[*row, *[0.0] * (lengths.max() - len(row))] for row in rows], float)

    returns = Returns(table(rewards), lengths, np.array(terminated), gamma)
    shares = np.full((1, len(lengths)), 1 / len(lengths)) if shares is None else shares
    logs, zero = table(ratios), table(rewards) * 0
    q, v = (zero if values is None else table(values) for values in (q, v))
    return {
        "behaviour": returns.behaviour(shares)[0],
        "plain": returns.importance_sampling(shares, logs)[0],
        "weighted": returns.weighted(shares, logs)[0],
        "robust": returns.doubly_robust(shares, logs, q, v)[0],
        "size": returns.effective_sample_size(logs),
    }


def test_an_episode_that_has_ended_keeps_its_last_weight_in_later_denominators():
    found = estimates([[-1], [-2, -4]], [np.log([3]), np.log([0.5, 2])], [True, False], gamma=0.5)
    assert found["behaviour"] == pytest.approx((-1 - 2 - 0.5 * 4) / 2)
    assert found["plain"] == pytest.approx((-3 - 0.5 * 2 - 0.5 * 1 * 4) / 2)
    assert found["weighted"] == pytest.approx((-3 - 1) / 3.5 + 0.5 * -4 / (3 + 1))
    assert found["size"] == pytest.approx(3.5**2 / (9 + 0.25))


def test_those_that_went_on_stand_in_for_an_episode_that_was_cut_off():
    # Of the three, one ends for good after a step, so two thirds earn the second reward.
    found = estimates([[-1], [-1], [-1, -6]], [[0], [0], [0, 0]], [True, False, False])
    for name in ("behaviour", "plain", "weighted", "robust"):
        assert found[name] == pytest.approx(-1 - 6 * 2 / 3), name


def test_doubly_robust_equals_its_recursive_definition():
    rng, lengths = np.random.default_rng(0), (5, 2, 5, 3)
    rewards, logs, q, v = ([rng.normal(size=n) for n in lengths] for _ in range(4))
    values = []
    for episode in zip(rewards, logs, q, v, strict=True):
        later = 0.0
        for reward, log, q_now, v_now in reversed(list(zip(*episode, strict=True))):
            later = v_now + np.exp(log) * (reward + 0.9 * later - q_now)
        values.append(later)
    found = estimates(rewards, logs, [False, True, True, True], 0.9, q=q, v=v)
    assert found["robust"] == pytest.approx(np.mean(values))


@pytest.mark.parametrize("log_ratio", [-50.0, 50.0])
def test_weights_beyond_any_float_are_still_normalised(log_ratio):
    ratios = [[log_ratio + np.log(3), *[log_ratio] * 99], [log_ratio] * 100]
    found = estimates([[-1.0] * 100, [-5.0] * 100], ratios, [False, False])
    assert found["weighted"] == pytest.approx(100 * (-0.75 - 1.25))
    assert found["size"] == pytest.approx(1.6)


def test_an_action_that_the_target_never_takes_ends_an_episodes_say():
    found = estimates([[1, 1], [2, 2]], [[0, -np.inf], [-np.inf, 0]], [False, False])
    assert (found["plain"], found["weighted"], found["size"]) == pytest.approx((0.5, 1, 0))


def test_a_resample_gives_what_its_episodes_would_as_a_dataset():
    rng, ends = np.random.default_rng(1), [False, True, False, False, True]
    rewards, logs = ([rng.normal(size=n) for n in (4, 2, 1, 4, 3)] for _ in range(2))
    picks = [0, 1, 1, 2, 2]
    shares = np.bincount(picks, minlength=5)[None] / 5
    direct = estimates(*([column[i] for i in picks] for column in (rewards, logs, ends)))
    for name, value in estimates(rewards, logs, ends, shares=shares).items():
        assert name == "size" or value == pytest.approx(direct[name]), name


def test_the_bootstrap_finds_the_standard_error_of_a_mean():
    values = np.random.default_rng(2).normal(size=200)
    means = resamples(200, np.random.default_rng(3), 1000) @ values
    assert means.std() == pytest.approx(values.std() / 200**0.5, rel=0.1)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexci.core.checks import check_batch
from lexci.core.episode import Intervention
from lexci.data.postprocess.n_step import learned_actions, n_step_batch
from tests.fixtures.samples import (
    OBSERVATION_SPACES,
    box,
    counting_episode,
    make_spec,
    random_episode,
)

WATTS = box(1, low=2000, high=6000, dtype=np.float32)


@pytest.mark.parametrize(
    ("ending", "discounts"),
    [({"truncated": True}, [0.25, 0.25, 0.5]), ({"terminated": True}, [0.25, 0, 0])],
)
def test_worked_example(ending, discounts):
    batch = n_step_batch(counting_episode([1, 2, 4], **ending), make_spec(), 0.5, 2)
    assert batch.rewards.tolist() == [2, 4, 4]
    assert batch.discounts.tolist() == discounts
    assert batch.next_observations.ravel().tolist() == [2, 3, 3]


@given(
    rewards=st.lists(st.floats(-100, 100), min_size=1, max_size=12),
    gamma=st.floats(0, 0.999),
    n=st.integers(1, 15),
    ending=st.sampled_from(["fragment", "truncated", "terminated", "trip"]),
)
def test_windows_equal_a_plain_loop(rewards, gamma, n, ending):
    terminated, penalty = ending in ("terminated", "trip"), 50.0 * (ending == "trip")
    episode = counting_episode(
        rewards,
        terminated=terminated,
        truncated=ending == "truncated",
        penalty=penalty,
        first_step=100,
        id="a",
        context=-np.arange(len(rewards) + 1.0)[:, None],
    )
    batch = n_step_batch(episode, make_spec(history=1), gamma, n)
    learned = [*rewards[:-1], rewards[-1] - penalty]
    assert len(batch) == len(rewards)
    for start in range(len(rewards)):
        total, discount, at = 0.0, 1.0, start
        while at < min(start + n, len(rewards)):
            total, discount, at = total + discount * learned[at], discount * gamma, at + 1
        assert batch.rewards[start] == pytest.approx(total, abs=1e-9)
        ended = terminated and at == len(rewards)
        assert batch.discounts[start] == pytest.approx(0 if ended else discount)
        assert (batch.observations[start, 0], batch.next_observations[start, 0]) == (start, at)
        assert batch.extras["context"][start, 0] == -start
        assert batch.extras["next_context"][start, 0] == -at
        assert (batch.episode_ids[start], batch.steps[start]) == ("a", 100 + start)
    assert episode.rewards.tolist() == rewards


@pytest.mark.parametrize("space", OBSERVATION_SPACES)
def test_every_kind_of_observation_keeps_its_values_and_dtype(space):
    spec = make_spec(OBSERVATION_SPACES[space], box(2, 2, low=-1, high=1))
    episode = random_episode(spec, steps=4)
    batch = n_step_batch(episode, spec, 0.9, 3)
    check_batch(batch, spec)
    for signal in spec.observations:
        found, recorded = batch.next_observations, episode.observations
        if spec.keyed:
            found, recorded = found[signal.name], recorded[signal.name]
        np.testing.assert_array_equal(found, recorded[[3, 4, 4, 4]], strict=True)


def learned(spec, proposed, applied, flag=0, base=None):
    episode = counting_episode(
        [0],
        actions=[[applied]],
        proposed_actions=None if proposed is None else [[proposed]],
        base_actions=None if base is None else [[base]],
        interventions=[int(flag)],
    )
    return learned_actions(episode, spec).item()


@pytest.mark.parametrize(
    ("proposed", "applied", "flag", "expected"),
    [
        (None, 3000, 0, 3000),
        (7000, 6000, Intervention.CLIPPED, 6000),
        (5000, 3100, Intervention.RATE_LIMITED, 5000),
        (7000, 3100, Intervention.CLIPPED | Intervention.RATE_LIMITED, 6000),
        (5000, 2000, Intervention.SHIELDED, 5000),
        (5000, 2500, Intervention.TAKEN_OVER, 2500),
    ],
)
def test_only_clipping_and_a_takeover_replace_the_proposal(proposed, applied, flag, expected):
    assert learned(make_spec(actions=WATTS), proposed, applied, flag) == expected


@pytest.mark.parametrize("flag", [0, Intervention.TAKEN_OVER])
def test_under_a_delay_the_critic_sees_what_was_queued(flag):
    spec = make_spec(actions=WATTS, delay=1, rest_action=(2000.0,))
    assert learned(spec, 5000, 2500, flag) == 5000


@pytest.mark.parametrize(
    ("base", "proposed", "applied", "flag", "expected"),
    [
        (4000, 4060, 4060, 0, 60),
        (4000, 3920, 2000, Intervention.SHIELDED, -80),
        (5950, 6050, 6000, Intervention.CLIPPED, 50),
        (4000, 4060, 4500, Intervention.TAKEN_OVER, 500),
    ],
)
def test_a_residual_critic_sees_the_correction(base, proposed, applied, flag, expected):
    spec = make_spec(actions=WATTS, max_correction=(100.0,))
    assert learned(spec, proposed, applied, flag, base) == expected

from dataclasses import replace

import pytest

from lexci.config.loader import load_config
from lexci.core.job import Upload
from lexci.data.postprocess.n_step import n_step_batch
from lexci.data.postprocess.trips import bootstrap_trip
from lexci.master.trainer import batch_of
from tests.fixtures.samples import counting_episode, make_job, make_spec

TRIPPED = counting_episode([-1.0, -2.0, -4.0], terminated=True, cause="trip", penalty=20.0)
TRACKING = {
    "target": {"gymnasium": "lexci/Valve-v0"},
    "task": {"track": {"0": {"reference": 40, "tolerance": 1}}},
    "algorithm": {"name": "td3", "gamma": 0.5},
    "postprocess": {"n_step": 2},
}
GOING_ON = [-2, -2 - (4 + 10) / 2, -4 - 10], [0.25, 0.25, 0.5]
ENDING = [-2, -2 - (4 + 20) / 2, -4 - 20], [0.25, 0, 0]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, GOING_ON),
        ({"safety": {"trip_penalty": 20}}, ENDING),
        ({"task": {}}, ENDING),
    ],
)
def test_only_an_automatic_penalty_under_tracking_becomes_a_margin(changes, expected):
    batch = batch_of(Upload(TRIPPED, make_job()), make_spec(), load_config(TRACKING | changes))
    assert (batch.rewards.tolist(), batch.discounts.tolist()) == expected


def test_the_targets_own_termination_stays_one():
    episode = counting_episode([-1.0, -2.0, -4.0], terminated=True)
    batch = batch_of(Upload(episode, make_job()), make_spec(), load_config(TRACKING))
    assert batch.discounts.tolist() == [0.25, 0, 0]


def test_rewards_that_the_user_has_rescaled_stay():
    batch = n_step_batch(TRIPPED, make_spec(), 0.5, 2)
    scaled = replace(batch, rewards=batch.rewards / 10)
    result = bootstrap_trip(scaled, TRIPPED, make_spec(), 0.5, 2)
    assert result.rewards.tolist() == scaled.rewards.tolist()
    assert result.discounts.tolist() == [0.25, 0, 0]

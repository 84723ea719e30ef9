from dataclasses import replace

import numpy as np
import pytest

from lexci.core.errors import DataError
from lexci.core.job import Relabelling
from lexci.data.postprocess.pipeline import Pipeline
from lexci.task.goals import GoalTask
from tests.fixtures.samples import (
    assert_same,
    counting_episode,
    goal_spec,
    make_job,
    make_spec,
    random_episode,
)

JUDGE = GoalTask(lambda achieved, goal, info: -abs(achieved - goal))
HER = Relabelling("future", 3)


def test_steps_of_the_user_run_in_order_around_the_n_step_fold():
    pipeline = Pipeline(
        make_spec(),
        before=(
            lambda episode: replace(episode, rewards=episode.rewards + 1),
            lambda episode: replace(episode, rewards=episode.rewards * 2),
        ),
        after=(
            lambda batch, episode: replace(batch, weights=episode.rewards),
            lambda batch, _: batch.take(batch.weights > 2),
        ),
    )
    batch = pipeline(counting_episode([0, 1, 3]), make_job(gamma=0.5, n_step=2))
    assert batch.rewards.tolist() == [4 + 8 / 2, 8]
    assert batch.weights.tolist() == [4, 8]


def test_a_step_that_edits_in_place_leaves_the_raw_episode_alone():
    def double(episode):
        episode.rewards[:] *= 2
        return episode

    episode = counting_episode([1, 2])
    episode.rewards.flags.writeable = False  # as it comes from the spool
    assert Pipeline(make_spec(), before=(double,))(episode, make_job()).rewards.tolist() == [2, 4]
    assert episode.rewards.tolist() == [1, 2]


def forgetful(*_):
    pass


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"before": (forgetful,)}, "forgetful returned NoneType, not a lexci.Episode"),
        ({"after": (forgetful,)}, "forgetful returned NoneType, not a lexci.Batch"),
        ({"before": (lambda e: replace(e, rewards=[1]),)}, "observations has shape"),
        ({"after": (lambda b, _: replace(b, rewards=[1, np.nan]),)}, "rewards is nan in row 1"),
    ],
)
def test_a_bad_result_of_a_step_is_refused(steps, message):
    with pytest.raises(DataError, match=message):
        Pipeline(make_spec(), **steps)(counting_episode([1, 2]), make_job())


def test_real_rows_come_first_and_unchanged_then_the_copies():
    spec = goal_spec(history=1)
    episode, pipeline = random_episode(spec, steps=6), Pipeline(spec, JUDGE)
    batch = pipeline(episode, make_job(relabelling=HER))
    assert batch.relabelled.tolist() == [False] * 6 + [True] * 18
    assert_same(batch.take(slice(6)), pipeline(episode, make_job()))


def test_the_seed_of_the_job_decides_the_goals():
    episode = random_episode(goal_spec(), steps=20)

    def goals(seed):
        batch = Pipeline(goal_spec(), JUDGE)(episode, make_job(seed=seed, relabelling=HER))
        return batch.observations["desired_goal"].tolist()

    assert goals(1) == goals(1) != goals(2)


@pytest.mark.parametrize(("spec", "judge"), [(goal_spec(), None), (make_spec(), JUDGE)])
def test_her_needs_goals_and_a_reward_function(spec, judge):
    with pytest.raises(DataError, match="HER needs"):
        Pipeline(spec, judge)(random_episode(spec), make_job(relabelling=HER))

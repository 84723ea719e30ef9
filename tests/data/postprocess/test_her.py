from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.job import Relabelling
from lexci.data.postprocess.her import draw_goals, relabelled_batch
from lexci.task.goals import GoalTask
from tests.fixtures.samples import goal_spec

STRATEGIES = ["final", "future", "episode", "random"]
POOL = np.array([[1.0], [3.0], [50.0]])


def reward(achieved, goal, info):
    return (0.0 if achieved[0] == goal[0] else -1.0) - info.get("effort", 0.0)


def reached(achieved, goal, info):
    return achieved[0] == goal[0]


def walk(places, goal=99.0, **changes):
    places = np.array(places, float)[:, None]
    return Episode(
        observations={"achieved_goal": places, "desired_goal": np.full_like(places, goal)},
        actions=np.zeros((len(places) - 1, 1)),
        rewards=np.full(len(places) - 1, 1234.0),  # must never show up
        **changes,
    )


def relabel(episode, strategy="final", copies=1, n=1, ends=None, pool=POOL, rewards=reward):
    relabelling, judge = Relabelling(strategy, copies, pool), GoalTask(rewards, ends)
    rng = np.random.default_rng(0)
    return relabelled_batch(episode, goal_spec(), 0.5, n, relabelling, judge, rng)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("can_tell", [True, False])
@settings(max_examples=40)
@given(
    places=st.lists(st.integers(0, 4), min_size=2, max_size=9),
    ending=st.sampled_from(["truncated", "success", "failure", "trip"]),
    n=st.integers(1, 10),
    copies=st.integers(1, 3),
)
def test_each_window_equals_a_replay_of_its_steps_under_one_goal(
    strategy, can_tell, places, ending, n, copies
):
    steps = len(places) - 1
    effort = np.arange(steps) / 8
    episode = walk(
        places,
        goal=places[-1] if ending == "success" else 99,
        terminated=ending != "truncated",
        truncated=ending == "truncated",
        cause="trip" if ending == "trip" else "",
        penalty=20.0 * (ending == "trip"),
        aux={"effort": effort},
    )
    batch = relabel(episode, strategy, copies, n, reached if can_tell else None)

    assert Counter(batch.steps.tolist()) == dict.fromkeys(range(steps), copies)
    assert batch.relabelled.all()
    # Without compute_terminated, only an episode that ended in success shows that success ends it.
    goals_end_it = can_tell or ending == "success"
    for row, start in enumerate(batch.steps):
        goal = batch.observations["desired_goal"][row, 0]
        allowed = {"final": places[-1:], "future": places[start + 1 :], "episode": places[1:]}
        assert goal in allowed.get(strategy, POOL)
        total, discount = 0.0, 1.0
        for at in range(start, min(start + n, steps)):
            there, last = places[at + 1] == goal, at == steps - 1
            total += discount * (-(not there) - effort[at] - episode.penalty * last)
            discount *= 0.5
            if (there and goals_end_it) or (last and ending in ("failure", "trip")):
                discount = 0.0
                break
        assert batch.rewards[row] == pytest.approx(total)
        assert batch.discounts[row] == discount
        assert batch.observations["achieved_goal"][row, 0] == places[start]
        assert batch.next_observations["achieved_goal"][row, 0] == places[at + 1]
        assert batch.next_observations["desired_goal"][row, 0] == goal


@pytest.mark.parametrize("ends", [reached, None])
def test_an_old_success_that_misses_the_new_goal_bootstraps(ends):
    episode = walk([0, 1, 2], goal=2, terminated=True)
    batch = relabel(episode, "random", ends=ends, pool=np.array([[1.0]]))
    assert batch.rewards.tolist() == [0, -1]
    assert batch.discounts.tolist() == [0, 0.5]


def test_a_trip_on_the_old_goal_still_terminates_with_its_penalty():
    episode = walk([0, 1, 2], goal=2, terminated=True, cause="trip", penalty=10.0)
    batch = relabel(episode, "random", ends=reached, pool=np.array([[7.0]]))
    assert batch.rewards.tolist() == [-1, -11]
    assert batch.discounts.tolist() == [0.5, 0]


@pytest.mark.parametrize(("success", "discount"), [(1.0, 0.5), (0.0, 0.0)])
def test_recorded_success_tells_success_from_failure_under_a_dense_reward(success, discount):
    episode = walk([0, 1, 2], goal=2.1, terminated=True, aux={"is_success": [0, success]})
    batch = relabel(
        episode, "random", pool=np.array([[7.0]]), rewards=lambda a, g, _: -abs(a[0] - g[0])
    )
    assert batch.discounts[-1] == discount


@pytest.mark.parametrize(
    ("strategy", "pool", "expected"),
    [
        ("future", POOL, [3, 4]),
        ("episode", POOL, [1, 2, 3, 4]),
        ("random", POOL, [1, 3, 50]),
        ("random", None, [1, 2, 3, 4]),
        ("random", POOL[:0], [1, 2, 3, 4]),
    ],
)
def test_goals_are_drawn_evenly_from_all_that_the_strategy_allows(strategy, pool, expected):
    achieved, starts = np.arange(5.0)[:, None], np.full(6000, 2)
    goals = draw_goals(achieved, starts, Relabelling(strategy, 1, pool), np.random.default_rng(0))
    values, counts = np.unique(goals, return_counts=True)
    assert values.tolist() == expected
    np.testing.assert_allclose(counts / 6000, 1 / len(expected), atol=0.03)


def test_an_abstract_compute_terminated_counts_as_none():
    def abstract(*_):
        raise NotImplementedError

    assert relabel(walk([0, 1], truncated=True), ends=abstract).discounts.tolist() == [0.5]


@pytest.mark.parametrize("answer", [None, [0.0, 1.0], "far"])
@pytest.mark.parametrize("function", ["rewards", "ends"])
def test_a_goal_function_that_gives_no_single_value_is_named(function, answer):
    def careless(*_):
        return answer

    with pytest.raises(DataError, match="careless returned"):
        relabel(walk([0, 1, 2]), **{function: careless})


def test_goals_of_another_shape_are_refused():
    with pytest.raises(DataError, match="shape"):
        relabel(walk([0, 1]), "random", pool=np.ones((3, 2)))

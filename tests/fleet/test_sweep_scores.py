"""Worked examples of a sweep's scores, ranks and early stops."""

from dataclasses import replace

import pytest

from lexci.fleet.sweep.scores import Criterion, Curve, Record, falls_behind, standings

ONE_SEED = Criterion("mean_return", "steps", 100, (0,))
TWO_SEEDS = replace(ONE_SEED, seeds=(0, 1))


def curve(rounds, finished=True, goal=False, trips=()):
    tripped = tuple(int(steps in trips) for steps in rounds)
    return Curve(tuple(rounds), tuple(rounds.values()), tripped, finished, goal)


def level(*values, **notes):
    """A point with a flat curve for each seed, or None for one that has not begun."""
    return Record(tuple(Curve() if v is None else curve({100: v}) for v in values), **notes)


@pytest.mark.parametrize(
    ("run", "scores"),
    [
        (curve({10: -9, 50: -1, 100: -3}), (-2.8, -3, -1, 100)),  # 10 * -9, 40 * -1, 50 * -3
        (curve({10: -9, 40: -1}, goal=True), (-1.8, -1, -1, 40)),  # the last stands for 90 steps
        (curve({0: -50, 50: -4, 120: -2}, goal=True), (-3, -2, -2, 100)),  # init_from; overshoot
        (curve({20: -8, 50: -6, 100: -1}, trips=[100]), (-7.4, -8, -6, 100)),
    ],
)
def test_each_score_of_one_run(run, scores):
    names = ("mean_return", "final_return", "best_return", "steps_to_goal")
    found = [standings({1: Record((run,))}, replace(ONE_SEED, score=n))[0].score for n in names]
    assert found == pytest.approx(scores)


def test_a_point_that_trips_gains_nothing_by_its_short_episodes():
    records = {1: Record((curve({100: -1}, trips=[100]),)), 2: level(-50), 3: level(-90)}
    best, second, _ = standings(records, ONE_SEED)
    assert (best.number, second.number, second.score, second.trips) == (2, 1, -90, 1)


def test_points_rank_by_how_far_they_came_and_then_by_the_mean_over_their_seeds():
    records = {
        1: level(9, None, failure="seed 1: no licence"),
        2: level(8, None),
        3: level(7, None, stopped_at=50),
        4: level(6, None, stopped_at=100),
        5: level(5, -3),
        6: level(1, 3),
    }
    ranked = standings(records, TWO_SEEDS)
    assert [(s.number, s.status, s.score, s.standard_error, s.runs) for s in ranked] == [
        (6, "finished", 2, pytest.approx(1), 2),
        (5, "finished", 1, pytest.approx(4), 2),
        (4, "stopped early", 6, None, 1),
        (3, "stopped early", 7, None, 0.5),
        (2, "unfinished", 8, None, 1),
        (1, "failed", None, None, 0),
    ]


def test_fewer_steps_rank_higher_and_the_return_breaks_a_tie():
    quick, slow = (Record((curve({steps: -20}, goal=True),)) for steps in (30, 60))
    records = {1: level(-9), 2: level(-5), 3: slow, 4: quick}
    ranked = standings(records, replace(ONE_SEED, score="steps_to_goal"))
    assert [(s.number, s.score) for s in ranked] == [(4, 30), (3, 60), (2, 100), (1, 100)]


def test_a_point_is_judged_against_what_the_others_had_at_the_same_step():
    by = replace(TWO_SEEDS, checks=(50, 100), keep=0.5)
    late_bloomer = Record((curve({50: -9, 100: 50}), curve({100: 50})))
    too_young = Record((curve({20: 99}, finished=False), Curve()))
    running = [Record((curve({50: value}, finished=False), Curve())) for value in (-5, -7, -8)]
    records = dict(enumerate([late_bloomer, too_young, *running], start=1))
    assert [falls_behind(n, 50, records, by) for n in (3, 4, 5)] == [False, False, True]
    assert falls_behind(4, 50, records, replace(by, keep=0.25))
    two = {n: records[n] for n in (2, 3, 5)}
    assert not falls_behind(5, 50, two, by)


def test_equal_points_are_never_stopped():
    by = replace(TWO_SEEDS, checks=(100,), keep=0.1)
    records = {n: level(0, None) for n in range(1, 6)}
    assert not any(falls_behind(n, 100, records, by) for n in records)

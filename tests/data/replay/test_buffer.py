"""Demonstrations and augmentation, on rows that can be told apart after mixing."""

import numpy as np
import pytest

from lexci.config.replay import Replay
from lexci.data.replay.augmentation import Neighbours
from lexci.data.replay.buffer import STREAMS, ReplayBuffer
from tests.fixtures.samples import box, make_spec

SPEC = make_spec(box(2), box(1, low=-1, high=1))
both_ways = pytest.mark.parametrize("prioritized", [False, True])


def rows(count, first=0, seed=0):
    """A row's weight, which is never mixed, is 1, and its reward is its number."""
    rng = np.random.default_rng(seed)
    return {
        "inputs": rng.normal([101_325, 0], [500, 0.001], (count, 2)),
        "actions": rng.uniform(-1, 1, (count, 1)),
        "rewards": np.arange(first, first + count, dtype=np.float32),
        "next_inputs": rng.normal([101_325, 0], [500, 0.001], (count, 2)),
        "discounts": rng.uniform(0.5, 1, count).astype(np.float32),
        "weights": np.ones(count, np.float32),
    }


def streams():
    return {name: np.random.default_rng(seed) for seed, name in enumerate(STREAMS)}


def make(stored, **settings):
    buffer = ReplayBuffer(SPEC, Replay(**{"capacity": 100, **settings}))
    buffer.steps.add(stored)
    return buffer


def draw(buffer, size=4000):
    """With equal priorities too, place i holds the row at i / size of the memory."""
    fractions = (
        np.full(size, 0.5) if hasattr(buffer.steps, "tree") else (np.arange(size) + 0.5) / size
    )
    return buffer.draw(fractions[None], 1.0, streams()), np.arange(size) * len(buffer.steps) // size


def nearest(stored, k):
    points = np.hstack([stored["inputs"], stored["actions"]])
    living = np.flatnonzero(stored["discounts"])
    points = points / points[living].std(axis=0)
    return {
        row: set(
            sorted(set(living) - {row}, key=lambda o: np.linalg.norm(points[o] - points[row]))[:k]
        )
        for row in living
    }


@both_ways
def test_mixup_moves_only_the_observation_with_one_beta_lambda_a_transition(prioritized):
    stored = rows(50)
    buffer = make(stored, mixup={"alpha": 0.4}, prioritized=prioritized)
    drawn, own = draw(buffer)
    for name in stored.keys() - {"inputs"}:
        np.testing.assert_array_equal(drawn[name], stored[name][own], name)
    now, following = stored["inputs"][own], stored["next_inputs"][own]
    lambdas = (drawn["inputs"] - following) / (now - following)
    np.testing.assert_allclose(lambdas[:, 0], lambdas[:, 1], atol=1e-8)
    assert lambdas[:, 0].mean() == pytest.approx(0.5, abs=0.02)
    assert lambdas[:, 0].var() == pytest.approx(1 / (4 * (2 * 0.4 + 1)), rel=0.05)
    np.testing.assert_array_equal(buffer.steps.columns["inputs"][:50], stored["inputs"])


@both_ways
def test_a_row_is_mixed_with_each_of_its_nearest_and_never_with_a_termination(prioritized):
    stored = rows(50)
    stored["discounts"][::5] = 0
    drawn, own = draw(make(stored, neighbors={"k": 3}, prioritized=prioritized))
    names = ("inputs", "actions", "rewards", "next_inputs", "discounts")
    before, after = (np.column_stack([each[n] for n in names]) for each in (stored, drawn))
    unit, met = before.std(axis=0), {}
    for row, moved in zip(own, (after - before[own]) / unit, strict=True):
        if not stored["discounts"][row]:
            assert not moved.any()
        elif np.linalg.norm(moved) > 0.01:
            ways = (before - before[row]) / unit
            shares = ways @ moved / np.maximum((ways**2).sum(axis=1), 1e-30)
            (partner,) = np.flatnonzero(abs(shares[:, None] * ways - moved).max(axis=1) < 1e-5)
            assert 0 < shares[partner] < 1
            met.setdefault(row, set()).add(partner)
    assert met == nearest(stored, 3)


def test_neighbours_follow_what_the_memory_holds_now():
    memory = make(rows(60), capacity=80).steps
    neighbours, slots = Neighbours(memory, 1), np.arange(60)
    neighbours.choose(slots, np.zeros(60))
    memory.add(rows(50, seed=1))
    expected = nearest(memory.columns, 1)
    assert [{found} for found in neighbours.choose(slots, np.zeros(60))] == [
        expected[s] for s in slots
    ]


@pytest.mark.parametrize("count", [1, 2, 30])
def test_few_rows_or_many_equal_ones_are_no_trouble(count):
    same = {name: values.repeat(count, axis=0) for name, values in rows(1).items()}
    drawn, _ = draw(make(same, neighbors={"k": 5}), 60)
    assert (drawn["inputs"] == same["inputs"][0]).all()


@both_ways
def test_each_minibatch_has_its_share_of_demonstrations_however_many_steps_follow(prioritized):
    buffer = make(rows(10), demonstration_share=0.25, prioritized=prioritized)
    buffer.demonstrations.add(rows(3, first=1000))
    buffer.steps.add(rows(500))
    count = 1 if prioritized else 7
    drawn = buffer.draw(np.random.default_rng(0).random((count, 20)), 1.0, streams())
    assert (drawn["rewards"].reshape(count, 20) >= 1000).sum(axis=1).tolist() == [5] * count


def test_an_error_becomes_the_priority_of_the_row_that_was_drawn():
    settings = {"prioritized": True, "alpha": 1.0, "mixup": {}, "neighbors": {}}
    buffer = make(rows(6), demonstration_share=0.25, **settings)
    buffer.demonstrations.add(rows(4, first=1000))
    buffer.draw(np.full((1, 4), 0.6), 1.0, streams())  # demonstration 2, then the rows 1, 3 and 5
    buffer.reprioritise(np.array([7.0, 2.0, 3.0, 4.0]))
    assert buffer.demonstrations.tree.leaves[:4].tolist() == [1, 1, 7, 1]
    assert buffer.steps.tree.leaves[:6].tolist() == [1, 2, 1, 3, 1, 4]

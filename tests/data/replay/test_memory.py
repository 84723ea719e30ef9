import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexci.core.errors import LexciError
from lexci.data.replay.memory import PrioritizedMemory, ReplayMemory

LAYOUT = {"number": ((), np.int64), "pair": ((2,), np.float64)}


def make(capacity, alpha=None):
    if alpha is None:
        return ReplayMemory(capacity, LAYOUT)
    return PrioritizedMemory(capacity, LAYOUT, alpha)


def add(memory, start, stop, priorities=None):
    numbers = np.arange(start, stop)
    columns = {"number": numbers, "pair": np.stack([numbers, -numbers], axis=1)}
    memory.add(columns, None if priorities is None else np.array(priorities, float))


def fractions(count):
    return np.random.default_rng(0).random(count)


def draw(memory, count):
    if isinstance(memory, PrioritizedMemory):
        sample = memory.sample(fractions(count))
        assert len(set(sample.serials - sample.columns["number"])) == 1
        return sample.columns
    return {name: store[memory.slots(fractions(count))] for name, store in memory.columns.items()}


def shares(memory):
    drawn = draw(memory, 20_000)["number"]
    return {int(n): count / 20_000 for n, count in enumerate(np.bincount(drawn)) if count}


def in_proportion(weights):
    return pytest.approx({n: w / sum(weights.values()) for n, w in weights.items()}, abs=0.01)


@pytest.mark.parametrize("alpha", [None, 0.6])
@given(capacity=st.integers(1, 9), sizes=st.lists(st.integers(0, 20), max_size=8))
def test_it_holds_just_the_newest_rows_each_whole(alpha, capacity, sizes):
    memory, added = make(capacity, alpha), 0
    for size in [1, *sizes]:
        add(memory, added, added + size)
        added += size
        assert len(memory) == min(added, capacity)
        columns = draw(memory, 300)
        numbers = columns["number"]
        assert set(numbers) == set(range(added)[-capacity:])
        assert (columns["pair"] == numbers[:, None] * [1, -1]).all()


def test_uniform_sampling_is_even():
    add(memory := make(4), 0, 7)
    assert shares(memory) == in_proportion({3: 1, 4: 1, 5: 1, 6: 1})


def test_frequencies_match_priorities_to_the_power_of_alpha():
    add(memory := make(5000, alpha=0.5), 0, 3, [1, 4, 25])
    assert shares(memory) == in_proportion({0: 1, 1: 2, 2: 5})
    memory.update_priorities(np.array([0, 2]), np.array([49.0, 1.0]))
    assert shares(memory) == in_proportion({0: 7, 1: 2, 2: 1})


@pytest.mark.parametrize("beta", [0, 0.5, 1])
def test_importance_weights_follow_the_formula(beta):
    add(memory := make(8, alpha=1), 0, 3, [1, 4, 5])
    sample = memory.sample(fractions(100), beta)
    weights = (3 * np.array([0.1, 0.4, 0.5])) ** -beta
    expected = (weights / weights.max())[sample.columns["number"]]
    np.testing.assert_allclose(sample.importance, expected, rtol=1e-6)


def test_a_late_priority_never_lands_on_the_row_that_took_the_slot():
    add(memory := make(3, alpha=1), 0, 3, [1, 1, 1])
    serials = memory.sample(fractions(3)).serials
    add(memory, 3, 5, [1, 1])
    memory.update_priorities(serials, np.full(3, 8.0))
    assert shares(memory) == in_proportion({2: 8, 3: 1, 4: 1})


def test_priorities_that_are_not_finite_are_dropped():
    add(memory := make(3, alpha=1), 0, 3, [1, 2, 3])
    memory.update_priorities(np.arange(3), np.array([np.nan, np.inf, 7.0]))
    assert shares(memory) == in_proportion({0: 1, 1: 2, 2: 7})


def test_a_row_without_a_priority_gets_the_highest_there_is_now():
    add(memory := make(8, alpha=1), 0, 2, [1, 1e30])
    memory.update_priorities(np.array([1]), np.array([3.0]))
    add(memory, 2, 4, [np.nan, 2])
    add(memory, 4, 5)
    assert shares(memory) == in_proportion({0: 1, 1: 3, 2: 3, 3: 2, 4: 3})


def test_rows_of_priority_zero_can_still_be_drawn():
    add(memory := make(8, alpha=1), 0, 2, [0, 0])
    assert shares(memory) == in_proportion({0: 1, 1: 1})


def test_a_draw_at_the_very_end_of_the_total_gives_a_stored_row():
    add(memory := make(5000, alpha=1), 1, 4, [0.1, 0.2, 0.3])
    assert set(memory.sample(np.full(64, np.nextafter(1, 0))).columns["number"]) == {1, 2, 3}


@pytest.mark.parametrize(
    ("capacity", "alpha", "stop", "expected"),
    [
        (3, 1, 7, {4: 1, 5: 2, 6: 7}),
        (9, 1, 7, {4: 1, 5: 2, 6: 7}),
        (2, 1, 7, {5: 2, 6: 7}),
        (3, 0.5, 7, {4: 1, 5: 1, 6: 1}),
        (3, None, 7, {4: 1, 5: 1, 6: 1}),
        (3, 1, 6, {4: 1, 5: 1}),
    ],
)
def test_saved_priorities_return_to_their_own_rows_or_not_at_all(capacity, alpha, stop, expected):
    add(old := make(3, alpha=1), 0, 7, [9, 9, 9, 9, 1, 2, 7])
    new = make(capacity, alpha)
    new.clear(old.state(), rows_to_come=3)
    add(new, 4, stop)
    new.restore(old.state())
    assert shares(new) == in_proportion(expected)


def test_a_uniform_memory_can_be_resumed_as_a_prioritised_one():
    add(old := make(3), 0, 2)
    new = make(3, alpha=1)
    new.clear(old.state(), rows_to_come=2)
    add(new, 0, 2)
    new.restore(old.state())
    assert shares(new) == in_proportion({0: 1, 1: 1})


@pytest.mark.parametrize("alpha", [None, 1])
def test_a_capacity_beyond_any_machine_names_its_key(alpha):
    with pytest.raises(LexciError, match=r"lower replay\.capacity"):
        make(10**18, alpha)

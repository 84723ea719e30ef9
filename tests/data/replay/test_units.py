"""Episodes, fragments and sequences as the items of replay memory."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from gymnasium.spaces import Dict

from lexci.config.replay import Replay
from lexci.core.batch import join_batches
from lexci.core.checks import check_batch
from lexci.core.errors import DataError
from lexci.data.postprocess.n_step import n_step_batch
from lexci.data.postprocess.places import with_places
from lexci.data.replay.columns import columns_of, layout_of, place_columns, place_layout
from lexci.data.replay.memory import ReplayMemory
from lexci.data.replay.units import UnitMemory
from tests.fixtures.samples import box, counting_episode, make_spec, random_batch

SPEC = make_spec()
LAYOUT = {**layout_of(SPEC), **place_layout(SPEC)}


def episode(start, steps, name=None):
    """Its rewards count up from `start`, so that every step can be told apart."""
    rewards = np.arange(start, start + steps)
    return counting_episode(
        rewards, start, truncated=True, id=f"e{start}" if name is None else name
    )


def placed(part):
    return with_places(n_step_batch(part, SPEC, 0.5), part, SPEC)


class Memory(UnitMemory):
    def __init__(self, unit, *parts, **settings):
        super().__init__(Replay(**{"unit": unit, "capacity": 100, **settings}), LAYOUT)
        for part in parts:
            self.put(placed(part))

    def put(self, batch):
        columns = columns_of(batch, SPEC, LAYOUT) | place_columns(batch, self._settings)
        self.add(columns, batch.priorities)

    def listed(self):
        columns = self.padded(np.arange(self.items))[1]
        pairs = zip(columns["rewards"], columns["mask"], strict=True)
        return [rewards[mask].astype(int).tolist() for rewards, mask in pairs]

    def shares(self):
        items, _ = self.choose(np.full(10_000, 0.5), 1.0)
        return np.bincount(items, minlength=self.items) / 10_000


def cut(length, overlap=0, burn_in=0):
    return {"sequence": {"length": length, "overlap": overlap, "burn_in": burn_in}}


def test_sequences_have_their_burn_in_first_then_their_steps_then_zeros():
    memory = Memory("sequences", episode(1, 8), **cut(4, overlap=1, burn_in=2))
    columns = memory.padded(np.arange(3))[1]
    assert memory.items == 3
    assert columns["rewards"].tolist() == [
        [1, 2, 3, 4, 0, 0],
        [2, 3, 4, 5, 6, 7],
        [5, 6, 7, 8, 0, 0],
    ]
    assert columns["mask"].tolist() == [[1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1], [0, 0, 1, 1, 0, 0]]
    assert columns.pop("history")[0, :, 0].tolist() == [1, 2, 3, 4, 5, 0, 0]
    assert not any(values[0, 4:].any() for values in columns.values())
    assert len(memory) == 8


@pytest.mark.parametrize("seed", range(20))
def test_sequences_equal_a_plain_loops_whatever_the_order_gaps_and_wraps(seed):
    rng = np.random.default_rng(seed)
    length = int(rng.integers(1, 7))
    overlap, capacity = int(rng.integers(length)), int(rng.integers(10, 90))
    parts = []
    for start in range(100, 600, 100):
        whole = episode(start, int(rng.integers(1, 30)))
        edges = sorted({0, len(whole), *rng.integers(len(whole), size=3).tolist()})
        parts += [whole.part(a, b) for a, b in pairwise(edges)]
    parts = [parts[i] for i in rng.permutation(len(parts))[1:]]  # one is lost
    memory = Memory("sequences", *parts, capacity=capacity, **cut(length, overlap))

    held = {int(step) for step in np.concatenate([part.rewards for part in parts])[-capacity:]}
    expected = []
    for first in (step for step in held if step - 1 not in held):
        stop = next(step for step in range(first, 1000) if step not in held)
        start = first - first % 100 % (length - overlap)
        while True:
            expected.append(list(range(max(start, first), min(start + length, stop))))
            if start + length >= stop:
                break
            start += length - overlap
    assert sorted(memory.listed()) == sorted(expected)
    assert len(memory) == len(held)


def test_random_ids_do_not_decide_the_order_and_nameless_episodes_are_never_joined():
    def listed(*names):
        a, b = episode(10, 4, names[0]), episode(20, 4, names[1])
        parts = a.part(0, 2), b.part(0, 2), b.part(2, 4), a.part(2, 4)
        return Memory("sequences", *parts, **cut(4)).listed()

    assert listed("a", "b") == listed("b", "a") == [[10, 11, 12, 13], [20, 21, 22, 23]]
    assert listed("", "") == [[10, 11], [20, 21], [22, 23], [12, 13]]


def test_no_sequence_spans_a_row_that_postprocessing_dropped():
    whole, memory = episode(10, 6), Memory("sequences", **cut(6, burn_in=3))
    batch = n_step_batch(whole, SPEC, 0.5).take(np.array([0, 1, 3, 4, 5]))
    memory.put(with_places(batch, whole, SPEC))
    assert memory.padded(np.arange(2))[1]["rewards"].tolist() == [[10, 11, 0], [13, 14, 15]]


def test_the_oldest_episode_is_evicted_whole():
    memory = Memory("episodes", episode(10, 4), episode(20, 3), capacity=8)
    assert (len(memory), memory.listed()) == (7, [[10, 11, 12, 13], [20, 21, 22]])
    memory.put(placed(episode(30, 2)))
    assert (len(memory), memory.listed()) == (5, [[20, 21, 22], [30, 31]])


def test_an_incomplete_or_oversized_episode_is_refused_and_nothing_changes():
    whole, memory = episode(10, 6), Memory("episodes", episode(1, 2), capacity=6)
    for batch, message in (
        (placed(whole.part(0, 3)), "incomplete"),
        (placed(whole.part(3, 6)), "incomplete"),
        (placed(whole).take(slice(5)), "incomplete"),
        (placed(episode(10, 7)), "7 transitions is more than replay.capacity"),
        (n_step_batch(whole, SPEC, 0.5), "make_batch"),
    ):
        with pytest.raises(DataError, match=message):
            memory.put(batch)
    assert memory.listed() == [[1, 2]]


def test_fragments_stay_as_they_arrived_also_within_one_batch():
    whole, memory = episode(10, 6), Memory("fragments")
    memory.put(join_batches([placed(whole.part(a, b)) for a, b in ((0, 1), (1, 4), (4, 6))]))
    assert memory.listed() == [[10], [11, 12, 13], [14, 15]]


def test_items_are_drawn_alike_whatever_their_length_and_so_are_the_steps_of_each():
    memory = Memory("episodes", episode(10, 1), episode(20, 4))
    items, _ = memory.choose(np.repeat([0.25, 0.75], 8), 1.0)
    _, rows = memory.one_step_of(items, np.tile((np.arange(8) + 0.5) / 8, 2))
    assert Counter(rows["rewards"].tolist()) == {10: 8, 20: 2, 21: 2, 22: 2, 23: 2}


def test_an_items_priority_is_the_mean_of_its_steps_also_where_items_overlap():
    memory = Memory("sequences", prioritized=True, alpha=0.5, **cut(2, overlap=1, burn_in=1))
    memory.put(replace(placed(episode(10, 4)), priorities=[1.0, 1.0, 7.0, 11.0]))
    np.testing.assert_allclose(memory.shares(), np.array([1, 2, 3]) / 6, atol=1e-3)
    positions, _ = memory.padded(np.array([1]))
    memory.update_priorities(positions, np.array([49.0, np.nan]))
    weights = np.sqrt([25, 28, 9])
    np.testing.assert_allclose(memory.shares(), weights / weights.sum(), atol=1e-3)
    items, importance = memory.choose(np.full(30, 0.5), beta=1.0)
    np.testing.assert_allclose(importance, 3 / weights[items], rtol=1e-6)
    memory.put(placed(episode(20, 2)))  # gets the highest of any step
    weights = np.append(weights, 7)
    np.testing.assert_allclose(memory.shares(), weights / weights.sum(), atol=1e-3)


def test_uint8_signals_take_one_byte_beside_floats_and_come_back_as_they_were():
    image = box(4, 4, low=0, high=255, dtype=np.uint8)
    spec = make_spec(Dict({"a": box(2, dtype=np.float32), "image": image}), history=1)
    batch, pixels = random_batch(spec), np.arange(176, 256, dtype=np.uint8).reshape(5, 4, 4)
    batch.observations["image"] = pixels
    for context in batch.extras.values():
        context[:, 2:] = pixels.reshape(5, -1)[::-1]
    memory, columns = ReplayMemory(5, layout_of(spec)), columns_of(batch, spec, layout_of(spec))
    memory.add(columns)
    for name in ("inputs", "next_inputs"):
        assert memory.columns[name].nbytes == 5 * 2 * (16 + 2 * 4)
        np.testing.assert_array_equal(memory.take(np.arange(5))[name], columns[name])
    batch.observations["image"] = pixels / 255
    with pytest.raises(DataError, match="image is uint8"):
        check_batch(batch, spec)

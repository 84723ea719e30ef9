import numpy as np
import pytest

from lexci.data.replay.sum_tree import SumTree


@pytest.mark.parametrize("size", [1, 2, 7, 2048, 2049, 4097, 100_003])
def test_finding_equals_a_search_of_the_cumulative_sum(size):
    rng, tree, weights = np.random.default_rng(size), SumTree(size), np.zeros(size)
    for _ in range(4):
        index = rng.permutation(size)[: size // 3 + 1]
        weights[index] = rng.integers(1, 100, len(index))
        tree.set(index, weights[index])
        fractions = np.append(rng.random(500), 0)
        expected = np.searchsorted(weights.cumsum(), fractions * weights.sum(), side="right")
        np.testing.assert_array_equal(tree.find(fractions), expected)


def test_a_huge_weight_leaves_no_trace_once_it_is_replaced():
    tree = SumTree(10_000)
    tree.set(np.array([0, 1, 9000]), np.array([1e30, 1, 2]))
    tree.set(np.array([0]), np.array([1.0]))
    assert tree.find(np.array([0.2, 0.3, 0.6])).tolist() == [0, 1, 9000]

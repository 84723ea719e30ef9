"""Sampling in proportion to a weight, for many draws at once."""

import copy

import numpy as np

from lexci.core.arrays import Array

# Below this many nodes one cumulative sum is quicker than walking further levels.
_TOP_NODES = 2048


class SumTree:
    """Each level holds the sums of pairs in the level below. It takes 16 bytes a leaf."""

    def __init__(self, size: int) -> None:
        depth = max(0, (size - 1).bit_length() - _TOP_NODES.bit_length() + 1)
        top = -(-size >> depth)
        self.starts = np.cumsum([0, *(top << (depth - level) for level in range(depth + 1))])
        self.nodes = np.zeros(self.starts[-1])  # the leaves first
        self._levels = np.split(self.nodes, self.starts[1:-1])

    def __deepcopy__(self, memo: object) -> "SumTree":
        """Copies of the levels would no longer be views of the nodes."""
        tree = copy.copy(self)
        tree.nodes = self.nodes.copy()
        tree._levels = np.split(tree.nodes, self.starts[1:-1])
        return tree

    @property
    def leaves(self) -> Array:
        return self._levels[0]

    def set(self, index: Array, weights: Array) -> None:
        """Sums are computed afresh from the children, so rounding errors never build up."""
        below = self._levels[0]
        below[index] = weights
        for level in self._levels[1:]:
            index = index >> 1
            pairs = below.reshape(-1, 2).take(index, axis=0)
            level[index] = pairs[:, 0] + pairs[:, 1]
            below = level

    def find(self, fractions: Array) -> Array:
        """The leaf at each fraction of the total weight."""
        top = self._levels[-1]
        cumulative = top.cumsum()
        rest = fractions * cumulative[-1]
        index: Array = np.minimum(cumulative.searchsorted(rest, side="right"), len(top) - 1)
        rest -= cumulative.take(index) - top.take(index)
        for level in self._levels[-2::-1]:
            index <<= 1
            left = level.take(index)
            right = rest >= left
            left *= right
            rest -= left
            index += right
        return index

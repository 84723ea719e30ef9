"""One of LExCI 2's episodes, from a reply or a file, and still in its units."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from lexci.core.arrays import Array

SLACK = 1e-6  # between two normalised observations that count as the same


@dataclass(frozen=True)
class Steps:
    """A row for each step. Each row stands for itself, so some may have been left out."""

    obs: Array
    action: Array
    new_obs: Array
    reward: Array
    done: Array
    log_likelihood: Array | None = None  # of the action before its tanh
    aux: dict[str, Array] = field(default_factory=dict)

    @property
    def jumps(self) -> Array:
        """For each step but the last: whether the next begins elsewhere than it has ended."""
        return np.asarray(~(abs(self.obs[1:] - self.new_obs[:-1]) <= SLACK).all(axis=1))

    def stretches(self) -> list[slice]:
        """The rows that follow from one another."""
        cuts = (np.flatnonzero(self.jumps | self.done[:-1]) + 1).tolist()
        return [slice(*pair) for pair in pairwise([0, *cuts, len(self.obs)])]

    def observations(self, rows: slice = slice(None)) -> Array:
        """One more than there are rows, as an `Episode` has them."""
        return np.concatenate([self.obs[rows], self.new_obs[rows][-1:]])

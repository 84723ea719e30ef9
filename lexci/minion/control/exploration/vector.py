"""Proposes the actions of a wave of jobs, whose policies and kinds of noise may differ."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.job import Assignment
from lexci.minion.control.exploration.explorer import Carryover, Explorer


class VectorExplorer:
    """Neighbouring jobs with the same policy and kind of noise share one Explorer."""

    def __init__(self, work: Sequence[Assignment], earlier: Sequence[Carryover | None]) -> None:
        self._spec = work[0].policy.spec
        self._parts: list[tuple[int | slice, Explorer]] = []
        self.by_row: list[tuple[Explorer, int | tuple[()]]] = []  # and the row within that
        for (policy, kind, *_), group in itertools.groupby(work, _sort):
            jobs, start = [assignment.job for assignment in group], len(self.by_row)
            if kind == "parameter":
                for row, job in enumerate(jobs, start):
                    self._parts.append((row, explorer := Explorer(job, policy, earlier[row])))
                    self.by_row.append((explorer, ()))
            else:
                rows = slice(start, start + len(jobs))
                self._parts.append((rows, explorer := Explorer(jobs, policy, *earlier[rows])))
                self.by_row += [(explorer, row) for row in range(len(jobs))]

    def propose(self, inputs: Array) -> tuple[Array, Any, Any]:
        """What `Explorer.propose` returns, and its `draw`."""
        rows, explorer = self._parts[0]
        if rows == slice(0, len(inputs)):
            return *explorer.propose(inputs), explorer.draw
        shape = len(inputs), self._spec.action.size
        actions = np.empty(shape, float if self._spec.continuous.size else int)
        likelihoods, draws = np.empty(shape[0]), np.empty(shape)
        for rows, explorer in self._parts:
            actions[rows], likelihoods[rows] = explorer.propose(inputs[rows])
            draws[rows] = explorer.draw
        return actions, likelihoods, draws


def _sort(assignment: Assignment) -> tuple[Any, ...]:
    noise = assignment.job.exploration
    return assignment.policy, noise.kind, noise.persistence, noise.min_sigma, noise.added_sigma > 0

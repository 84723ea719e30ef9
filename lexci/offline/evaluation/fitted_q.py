"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), with a Q for each number of steps left."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from lexci.core.arrays import Array
from lexci.offline.evaluation.cells import Blend, Cells
from lexci.offline.evaluation.logged import Logged
from lexci.offline.evaluation.rollouts import Rollouts
from lexci.offline.evaluation.target_policy import TargetActions, tried_actions

_PERIODS = 16  # a long horizon's errors are traced in so many periods, not step by step


@dataclass(eq=False)
class Fitted:
    """What fits say about the episodes that they have not seen. It is 0 for any other episode."""

    q: Array  # (E, horizon): of each logged action, with the rest of the horizon to go
    v: Array  # (E, horizon): of the target's action at each observation, a cut-off last one too
    errors: Array  # E: how far the value would move if all episodes were like that one
    reliance: Array  # E: how much of the value rests on episodes like that one
    blur: Array  # E: what averaging has added to `v` at the first observation
    values: list[float] = field(default_factory=list)  # by each fit, over all first observations
    outside: list[float] = field(default_factory=list)  # the share of steps that leave the data


def split(
    episodes: int, folds: int, test_share: float | None, rng: np.random.Generator
) -> list[Array]:
    """Masks of the episodes that each fit is tested on. It is fitted to all others."""
    order = rng.permutation(episodes)
    if test_share is not None:
        return [order < min(max(round(test_share * episodes), 1), episodes - 1)]
    return [order % folds == fold for fold in range(min(folds, episodes))]


def cross_fit(
    logged: Logged,
    target: TargetActions,
    rollouts: Rollouts,
    tests: Sequence[Array],
    horizon: int,
    gamma: float,
    rng: np.random.Generator,
) -> Fitted:
    count, everywhere = len(logged.lengths), np.arange(len(logged.inputs))
    (q, v), (errors, reliance, blur) = np.zeros((2, count, horizon)), np.zeros((3, count))
    result, tried = Fitted(q, v, errors, reliance, blur), tried_actions(target, rng)
    chance = rng.spawn(1)[0]
    for test in tests:
        cells = Cells(logged, np.flatnonzero(~test[logged.episode]), horizon, rng)
        steps = np.flatnonzero(test[logged.episode])
        taken = cells.blend(logged.rows[steps], [(logged.actions[steps], np.ones(len(steps)))])
        fit = Fit(logged, cells, cells.blend(everywhere, tried), horizon, gamma)
        fit.predict(test, steps, taken, result)
        fit.trace_errors(test, steps, taken, result)
        outside = fit.share_outside()
        if rollouts.is_needed:
            returns, left = rollouts.returns(cells, np.flatnonzero(test), chance)
            blur[test], outside = v[test, 0] - returns, max(outside, left)
        result.outside.append(outside)
    return result


def uncertainty(fitted: Fitted, tested: Array) -> float:
    """The standard deviation of what resampling the episodes cannot show.

    One part is how far the fits disagree. The other is the regressor's bias, by the larger of two
    signs: how far Q's errors on unseen steps add up to more than noise, and half of the blur. That
    is taken out of the estimate, but the interval still reaches back over it.
    """
    errors = fitted.errors[tested]
    blur = fitted.blur[tested].mean() / 2
    bias = max(blur**2, errors.mean() ** 2 - errors.var() / len(errors))
    return float(np.sqrt(bias + (np.var(fitted.values, ddof=1) if fitted.values[1:] else 0)))


class Fit:
    """One target on one set of cells. `acting` is the target's blend at every observation."""

    def __init__(
        self, logged: Logged, cells: Cells, acting: Blend, horizon: int, gamma: float
    ) -> None:
        self._logged, self._cells, self._acting = logged, cells, acting
        self._horizon, self._gamma = horizon, gamma
        count = len(cells.counts)
        self._outcomes = logged.rows[cells.steps] + 1
        self._carried = gamma * logged.goes_on[cells.steps]

        # The regression is linear in its targets, so each round is one product with this matrix.
        weights = acting.weights[self._outcomes]
        shares = weights * (self._carried / cells.counts[cells.members])[:, None]
        places = np.repeat(cells.members, shares.shape[1]), acting.cells[self._outcomes].ravel()
        self._backup = csr_array((shares.ravel(), places), (count, count))
        self._backup.eliminate_zeros()

        earned = cells.extra_reward + cells.mean(self._carried * acting.reward[self._outcomes])
        self._table = np.zeros((horizon + 1, count), np.float32)  # by steps left
        self._table[1] = values = cells.extra_reward
        for left in range(2, horizon + 1):
            self._table[left] = values = earned + self._backup @ values
        self._follow_target()

    def first_values(self) -> Array:
        return self._q(self._acting, self._logged.starts, self._horizon)

    def predict(self, test: Array, steps: Array, taken: Blend, result: Fitted) -> None:
        logged, horizon = self._logged, self._horizon
        inside = np.flatnonzero(logged.time[steps] < horizon)
        episode, time = logged.episode[steps[inside]], logged.time[steps[inside]]
        result.q[episode, time] = self._q(taken, inside, horizon - time)
        cut_off = np.flatnonzero(test & ~logged.terminated & (logged.lengths < horizon))
        episode, time = np.append(episode, cut_off), np.append(time, logged.lengths[cut_off])
        result.v[episode, time] = self._q(
            self._acting, logged.starts[episode] + time, horizon - time
        )
        result.values.append(float(self.first_values().mean()))

    def trace_errors(self, test: Array, steps: Array, taken: Blend, result: Fitted) -> None:
        """Weigh each unseen step's error by how often the target comes by.

        This is the value's influence function. Resampling it stands in for fitting anew, which
        a thousand resamples could not afford.
        """
        logged, counts, each = self._logged, self._cells.counts, np.arange(len(steps))
        # Unseen steps that crowd into a cell share its visits. And where the target circles in a
        # cell, one more step there would let it out: its error counts once, not on each round.
        unseen = np.bincount(taken.cells.ravel(), taken.weights.ravel(), len(counts))
        crowd = taken.of(np.maximum(counts, unseen) + self._visits.sum(axis=0), each)
        errors, reliance = np.zeros((2, len(steps)))
        for visits, left in zip(self._visits, self._middles, strict=True):
            later = self._q(self._acting, logged.rows[steps] + 1, left - 1) if left > 1 else 0.0
            wanted = logged.rewards[steps] + self._gamma * logged.goes_on[steps] * later
            weights = taken.of(visits, each) / crowd
            errors += weights * (wanted - self._q(taken, each, left))
            reliance += weights
        fitted_to = np.count_nonzero(~test)
        result.errors += fitted_to * np.bincount(logged.episode[steps], errors, len(test))
        result.reliance += fitted_to * np.bincount(logged.episode[steps], reliance, len(test))

    def share_outside(self) -> float:
        """Of all steps that the target takes: those for which no neighbour stands in well."""
        cells, starts = self._cells, self._logged.starts
        earlier = (self._earlier_visits / cells.counts)[cells.members] * self._carried
        reached = np.append(np.full(len(starts), 1 / len(starts)), earlier)
        outside = self._acting.outside[np.append(starts, self._outcomes)]
        return float(outside @ reached / reached.sum())

    def _follow_target(self) -> None:
        """Its discounted visits to each cell, over each period, and over all but the last step."""
        acting, starts, count = self._acting, self._logged.starts, len(self._cells.counts)
        periods = np.array_split(np.arange(self._horizon, 0, -1), min(self._horizon, _PERIODS))
        self._middles = [int(period[len(period) // 2]) for period in periods]  # in steps left
        self._visits, self._earlier_visits = np.zeros((len(periods), count)), np.zeros(count)
        shares = acting.weights[starts].ravel() / len(starts)
        before: Array = np.zeros(count)
        now: Array = np.bincount(acting.cells[starts].ravel(), shares, count)
        onward = self._backup.T.tocsr()
        for i, period in enumerate(periods):
            for _ in period:
                self._visits[i] += now
                self._earlier_visits += before
                before, now = now, onward @ now

    def _q(self, blend: Blend, rows: Array, left: Array | int) -> Array:
        values = self._table[np.reshape(left, (-1, 1)), blend.cells[rows]]
        q: Array = blend.reward[rows] + np.einsum("nk,nk->n", values, blend.weights[rows])
        return q

"""Follows the policy step by step, to find what fitted Q's averaging has added to its value.

Fitted Q continues each step from where a similar logged step has ended. That blurs the state a
little, and over hundreds of steps the blur makes a bad policy look better than it is. Here a step
ends where the logged one did, plus the expected difference between the two, so there is no blur.
"""

from collections.abc import Callable

import numpy as np

from lexci.core.arrays import Array
from lexci.offline.evaluation.cells import Cells
from lexci.offline.evaluation.logged import Logged
from lexci.offline.evaluation.target_policy import TargetActions

Acting = Callable[[Array], TargetActions]  # for any rows of inputs

_STEPS = 20_000  # an episode gets further runs until there are so many steps in all
_MOST_RUNS = 8  # for each episode
_FEW_VALUES = 32  # a signal with no more is a flag, a gear or a state: nothing lies in between
_MOST_TIED = 32  # signals among which relations are sought
_REACH = 0.5  # of a signal's logged range: how far beyond it a run is followed


class Rollouts:
    def __init__(self, logged: Logged, acting: Acting, horizon: int, gamma: float) -> None:
        self._logged, self._acting = logged, acting
        self._discounts = gamma ** np.arange(horizon)
        self._runs = min(max(_STEPS // (horizon * len(logged.lengths)), 1), _MOST_RUNS)
        self._smooth = _smooth(logged)
        self._whole = (logged.inputs == logged.inputs.round()).all(axis=0)
        self._low, self._high = _limits(logged)
        self._tied = np.flatnonzero(self._smooth & ~self._whole)[:_MOST_TIED]
        self._relations = _Relations(logged.inputs[:, self._tied])

    @property
    def is_needed(self) -> bool:
        """A table of discrete states has no blur."""
        return bool(self._smooth.any())

    def returns(
        self, cells: Cells, episodes: Array, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """From the start of each of those episodes. Also the share of steps outside the data."""
        logged, running = self._logged, np.arange(len(episodes) * self._runs)
        inputs = logged.inputs[logged.starts[np.repeat(episodes, self._runs)]]
        returns, outside, steps = np.zeros(len(running)), 0.0, 0.0
        for discount in self._discounts[self._discounts > 1e-6]:
            like, shift, more, far = cells.stand_ins(inputs, self._acting(inputs).sample(rng), rng)
            returns[running] += discount * (logged.rewards[like] + more)
            outside += discount * far.sum()
            steps += discount * len(running)
            shift = np.where(self._whole, np.floor(shift + rng.random(shift.shape)), shift)
            after = logged.inputs[logged.rows[like] + 1] + self._smooth * shift
            after[:, self._tied] = self._relations.restored(after[:, self._tied])
            inputs = after.clip(self._low, self._high)[logged.goes_on[like]].astype(inputs.dtype)
            if not len(running := running[logged.goes_on[like]]):
                break
        return returns.reshape(-1, self._runs).mean(axis=1), outside / steps


class _Relations:
    """Quadratic equations that hold in all of the log, such as cos² + sin² = 1.

    No step says what happens where one is broken, so a run that strayed there would diverge.
    """

    def __init__(self, values: Array) -> None:
        values = values[:: len(values) // 10_000 + 1].astype(np.float64)
        self._mean, self._scale = values.mean(axis=0), values.std(axis=0) + 1e-300
        rows = self._rows(values)
        first, second = np.triu_indices(rows.shape[1])
        terms = rows[:, first] * rows[:, second]
        misses, directions = np.linalg.eigh(terms.T @ terms / len(terms))
        holding = directions[:, (misses < 1e-5) & (len(terms) > 5 * len(first))]
        forms = np.zeros((holding.shape[1], rows.shape[1], rows.shape[1]))
        forms[:, first, second] = holding.T
        self._forms = forms + forms.mT

    def restored(self, values: Array) -> Array:
        """The nearest values for which they hold, by one step of Newton's method."""
        if not len(self._forms):
            return values
        rows = self._rows(values)
        slopes = np.tensordot(rows, self._forms, (1, 1))  # by row, relation and column
        misses, slopes = slopes @ rows[..., None] / 2, slopes[..., 1:]
        damped = slopes.mT @ slopes + 1e-3 * np.eye(values.shape[1])
        moves: Array = np.linalg.solve(damped, slopes.mT @ misses)[..., 0] * self._scale
        return np.asarray(values - moves)

    def _rows(self, values: Array) -> Array:
        return np.column_stack([np.ones(len(values)), (values - self._mean) / self._scale])


def _smooth(logged: Logged) -> Array:
    """For each value of the input: whether near numbers mean near states."""
    smooth = np.array([len(np.unique(each)) > _FEW_VALUES for each in logged.inputs.T])
    for signal in logged.spec.observations:
        if not signal.shape and np.dtype(signal.dtype).kind in "iu":  # a Discrete space
            smooth[logged.spec.places[signal.name]] = False
    return smooth


def _limits(logged: Logged) -> tuple[Array, Array]:
    """Near the logged inputs, and within the spec's bounds where the log is."""
    least, most = logged.inputs.min(axis=0).astype(float), logged.inputs.max(axis=0).astype(float)
    low, high = least - _REACH * (most - least), most + _REACH * (most - least)
    for signal in logged.spec.observations:
        at = logged.spec.places[signal.name]
        low[at] = np.clip(signal.low.ravel(), low[at], least[at])
        high[at] = np.clip(signal.high.ravel(), most[at], high[at])
    return low, high

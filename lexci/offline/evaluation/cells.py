"""The regressor of fitted Q: averages over logged steps that are expected to end alike.

Least squares on features is no use for Q itself. Off policy it amplifies its own errors, and over
a pendulum's 200 steps it diverges. An average with positive weights cannot (Gordon, 1995), but it
needs close neighbours, and a log has few actions at each state. So least squares only learns where
a step is expected to lead, and neighbours are sought there: a push that nobody tried is like
another that had the same outcome. Values always come from the recorded next states.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from lexci.core.arrays import Array
from lexci.offline.evaluation.logged import Logged

_MOST_VALUES = 2**25  # of Q, over all cells and numbers of steps left
_NEIGHBOURS = 8
_SLOPPINESS = 0.5  # a neighbour may be so much farther than the best; it saves most of the search
_BUMPS = 60  # radial features of the state
_FITTED_STEPS = 20_000  # least squares and the cells' places need no more
_MOST_PRODUCTS = 400  # features that multiply state and action
_PLACE_AXES, _TILTED_AXES = 16, 6
_CHUNK = 2048  # rows at a time, to stay in the cache
_FARTHEST = 1000.0  # standard deviations; a glitch of a sensor must not overflow its square
_LEAST_GAP = 0.3  # in standard deviations: what is nearer to the data is never called outside it


@dataclass(frozen=True, eq=False)
class Blend:
    """Q at some rows: `reward`, plus the values of `cells` in the proportions `weights`."""

    reward: Array
    cells: Array  # (rows, neighbours)
    weights: Array
    outside: Array  # the share of each row that the data does not support

    def of(self, values: Array, rows: Array) -> Array:
        mixed: Array = np.einsum("nk,nk->n", values[self.cells[rows]], self.weights[rows])
        return mixed


class Cells:
    """Sorts the given steps into cells. It depends on no policy.

    A step has a cell to itself unless another is just like it, or Q would take too much memory.
    """

    def __init__(
        self, logged: Logged, steps: Array, horizon: int, rng: np.random.Generator
    ) -> None:
        self._logged, self.steps = logged, steps
        some = rng.permutation(steps)[:_FITTED_STEPS]
        seen = logged.inputs[logged.rows[some]].astype(np.float64)
        self._mean, self._scale = seen.mean(axis=0), _spread(seen)
        states = (seen - self._mean) / self._scale
        self._bumps = _scattered(states, min(_BUMPS, len(some) // 40 + 1), rng)
        near = np.sort(_squared_distances(self._bumps, self._bumps), axis=1)[:, 1:4]
        self._widths = 2 * near.mean(axis=1) + 1e-6 if near.size else np.ones(1)
        self._fit_outcomes(some)

        places = self._expected(seen, logged.actions[some])[0]
        self._origin = places.mean(axis=0)
        places -= self._origin
        self._axes = np.linalg.eigh(places.T @ places)[1][:, ::-1][:, :_PLACE_AXES]
        anchors = KDTree(_scattered(places @ self._axes, _MOST_VALUES // horizon, rng))

        places, outcomes, _ = self._placed(logged.inputs[logged.rows[steps]], logged.actions[steps])
        self.members = np.unique(anchors.query(places)[1], return_inverse=True)[1]
        self.counts = np.bincount(self.members)
        self._by_cell = steps[np.argsort(self.members, kind="stable")]
        self._firsts = np.cumsum(self.counts) - self.counts
        self._centres = np.column_stack([self.mean(axis) for axis in places.T])
        self._tree = KDTree(self._centres)
        self.extra_reward = self.mean(logged.rewards[steps] - outcomes[:, -1])
        gaps = self._tree.query(places[:: len(places) // 500 + 1], min(2, len(self.counts)))[0]
        self._widest_gap = max(_LEAST_GAP, float(np.quantile(gaps, 0.98)))

    def mean(self, values: Array) -> Array:
        """Each cell's mean of a value of its steps."""
        return np.bincount(self.members, values) / self.counts

    def blend(self, rows: Array, tried: list[tuple[Array, Array]]) -> Blend:
        """For those rows of the inputs, averaged over actions that each come with a share."""
        reward, outside = np.zeros((2, len(rows)))
        cells, weights = [], []
        for actions, share in tried:
            places, outcomes, leverage = self._placed(self._logged.inputs[rows], actions)
            near, mixture, far = self._neighbours(places)
            cells.append(near)
            weights.append((mixture * share[:, None]).astype(np.float32))
            reward += share * outcomes[:, -1]
            # A leverage above 1 makes a prediction less certain than a single measurement.
            outside += share * ((leverage > 1) | far)
        return Blend(reward, np.hstack(cells), np.hstack(weights), outside)

    def stand_ins(
        self, inputs: Array, actions: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        """For each of these steps, a logged one that is drawn as `blend` would weigh it.

        Also how much higher the next input and the reward are expected to be than that one's, and
        whether the step is far from all logged ones.
        """
        logged = self._logged
        places, outcomes, _ = self._placed(inputs, actions)
        near, mixture, far = self._neighbours(places)
        below = mixture.cumsum(axis=1)[:, :-1] <= rng.random((len(near), 1))
        cells = near[np.arange(len(near)), below.sum(axis=1)]
        steps = self._by_cell[self._firsts[cells] + rng.integers(self.counts[cells])]
        theirs = self._expected(logged.inputs[logged.rows[steps]], logged.actions[steps])[1]
        more = outcomes - theirs
        return steps, more[:, :-1] * self._scale, more[:, -1], far

    def _neighbours(self, places: Array) -> tuple[Array, Array, Array]:
        """The cells near each place, their weights, and whether it is far from them all."""
        near = self._tree.query(places, min(_NEIGHBOURS, len(self.counts)), eps=_SLOPPINESS)[1]
        near = np.reshape(near, (len(places), -1)).astype(np.int32)
        found = [_weights(self._centres[near[c]] - places[c, None]) for c in _chunks(len(places))]
        mixture, gap = map(np.concatenate, zip(*found, strict=True))
        return near, mixture, gap > self._widest_gap

    def _fit_outcomes(self, steps: Array) -> None:
        logged = self._logged
        # A last step is unlike the others: it may hold a penalty, or repeat its observation.
        ordinary = steps[logged.goes_on[steps]]
        steps = ordinary if 2 * len(ordinary) >= len(steps) else steps
        states, after = (self._states(logged.inputs[logged.rows[steps] + i]) for i in (0, 1))
        outcomes = np.column_stack([after, logged.rewards[steps]])
        features = self._features(states, self._codes(logged.actions[steps]))
        self._usual = outcomes.mean(axis=0)
        gram, identity = features.T @ features, np.eye(features.shape[1])
        self._slopes = np.linalg.solve(
            gram + 1e-3 * identity, features.T @ (outcomes - self._usual)
        )
        self._inverse = np.linalg.inv(gram + 1e-7 * identity)  # a ridge would hide what is unknown
        missed = (outcomes - self._usual - features @ self._slopes).std(axis=0)
        missed[-1] /= _spread(outcomes)[-1]
        # The less the expected outcome tells, the more must neighbours agree in state and action.
        self._caution = max(1e-3, 0.5 * float(missed.max()) ** 1.5)

    def _expected(self, inputs: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Where each step stands among the others, its next state and reward, and its leverage."""
        parts = []
        for chunk in _chunks(len(inputs)):
            states, codes = self._states(inputs[chunk]), self._codes(actions[chunk])
            features = self._features(states, codes)
            outcomes = features @ self._slopes + self._usual
            places = np.hstack([outcomes[:, :-1], self._caution * states, self._caution * codes])
            leverage = np.einsum("nf,nf->n", features @ self._inverse, features)
            parts.append((places, outcomes, leverage))
        places, outcomes, leverage = map(np.concatenate, zip(*parts, strict=True))
        return places, outcomes, leverage

    def _placed(self, inputs: Array, actions: Array) -> tuple[Array, Array, Array]:
        places, outcomes, leverage = self._expected(inputs, actions)
        return (places - self._origin) @ self._axes, outcomes, leverage

    def _states(self, inputs: Array) -> Array:
        states: Array = (inputs - self._mean) / self._scale
        return states.clip(-_FARTHEST, _FARTHEST)

    def _codes(self, actions: Array) -> Array:
        return self._logged.spec.unit_actions(actions).astype(np.float64)

    def _features(self, states: Array, codes: Array) -> Array:
        closeness = -_squared_distances(states, self._bumps) / self._widths
        bumps = np.exp(np.maximum(closeness - closeness.max(axis=1, keepdims=True), -30))
        linear = np.column_stack([np.ones(len(states)), states])
        rich = np.hstack([linear, _pairs(states), bumps / bumps.sum(axis=1, keepdims=True)])
        discrete = self._logged.spec.choices
        for factor in (*([rich] if discrete else []), linear, linear[:, :1]):
            if factor.shape[1] * codes.shape[1] <= _MOST_PRODUCTS:
                break
        products = (factor[:, :, None] * codes[:, None]).reshape(len(states), -1)
        if discrete:
            return products if factor is rich else np.hstack([rich, products])
        return np.hstack([rich, products, _pairs(codes)])


def _weights(offsets: Array) -> tuple[Array, Array]:
    """Positive weights for neighbours at these offsets, and how far off their mean still lies.

    They are tilted until that mean is the point itself, so a slope biases nothing. A neighbour
    right at the point takes all the weight, which makes a table of discrete states exact.
    """
    squared = np.einsum("nkd,nkd->nk", offsets, offsets)
    reach = np.median(squared, axis=1, keepdims=True) + 1e-12
    squared /= reach
    weights = np.exp(squared.min(axis=1, keepdims=True) - squared) / (squared + 1e-9)
    weights /= weights.sum(axis=1, keepdims=True)
    scaled = offsets[..., :_TILTED_AXES] / np.sqrt(reach)[..., None]
    for _ in range(2):
        mean = weights[:, None] @ scaled
        centred = scaled - mean
        spread = (centred * weights[..., None]).mT @ centred + 0.003 * np.eye(scaled.shape[2])
        weights *= np.maximum(1 - centred @ np.linalg.solve(spread, mean.mT), 0)[..., 0]
        weights /= weights.sum(axis=1, keepdims=True)
    return weights, np.linalg.norm((weights[:, None] @ offsets)[:, 0], axis=1)


def _scattered(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` distinct points: dense where the points are, yet also where they are few."""
    points = points[np.unique(points.round(7) @ rng.random(points.shape[1]), return_index=True)[1]]
    if len(points) <= count:
        return points
    gaps, chosen = np.full(len(points), 1e6), []
    for size in map(len, np.array_split(np.arange(count), min(count, 6))):
        picks = (rng.exponential(size=len(points)) / (gaps + 1e-12)).argpartition(size)[:size]
        chosen.append(points[picks])
        gaps = np.minimum(gaps, KDTree(chosen[-1]).query(points)[0])
        gaps[picks] = 0
    return np.concatenate(chosen)


def _squared_distances(points: Array, others: Array) -> Array:
    distances: Array = points @ (-2 * others.T)
    distances += (points**2).sum(axis=1)[:, None]
    distances += (others**2).sum(axis=1)
    return distances


def _pairs(values: Array) -> Array:
    """The products of any two columns; for many columns, only the squares."""
    if values.shape[1] > 16:
        return values**2
    first, second = np.triu_indices(values.shape[1])
    products: Array = values[:, first] * values[:, second]
    return products


def _spread(values: Array) -> Array:
    deviation = values.std(axis=0)
    return np.where(deviation > 1e-12 * (1 + np.abs(values).max(axis=0)), deviation, 1.0)


def _chunks(rows: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, rows, _CHUNK)]

"""A model of one step of any target: the change of each input, the reward, and the episode's end.

One ensemble predicts the changes. Another judges a whole step, since a reward or a trip is mostly
a plain function of where the step leads, however hard that is to predict.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lexci.core.arrays import Array
from lexci.core.spec import Spec
from lexci.data.replay.imagination.ensemble import Ensemble
from lexci.data.replay.memory import Columns

_MEMBERS, _JUDGES = 3, 2
_FOLDS = 10  # each member is never fitted to one of them, and is tested on it
_BATCH, _NEWEST_ROWS, _NEWEST_SHARE, _RARE_SHARE = 64, 1000, 8, 4  # the shares are rows of a batch
_MOST_TESTED = 500  # rows for each member
_TRUSTED_SPREAD = 0.1  # the members' variance, as a share of that of the recorded changes
_MARGIN = 0.1  # beyond the inputs so far, as a share of their range
_CLIP = 10.0  # deviations
_DEVIATION_PER_MEDIAN = 1.4826  # of the size of a normal error


class _Scale(NamedTuple):
    """What never varies has a deviation of 0, and is predicted exactly."""

    mean: Array
    deviation: Array

    @classmethod
    def of(cls, values: Array, rounding: Array | float = 0.0) -> "_Scale":
        varies = np.ptp(values, axis=0) > rounding
        return cls(values.mean(axis=0, dtype=float), varies * values.std(axis=0, dtype=float))

    def apply(self, values: Array) -> Array:
        scaled = (values - self.mean) / np.where(self.deviation > 0, self.deviation, np.inf)
        return np.asarray(scaled, np.float32)

    def undo(self, scaled: Array) -> Array:
        values: Array = self.mean + self.deviation * scaled
        return values


class Networks(NamedTuple):
    """What is kept from one fit to the next."""

    changes: Ensemble
    outcomes: Ensemble  # the reward, and 1 for an ending

    @classmethod
    def of(cls, inputs: int, actions: int) -> "Networks":
        causes = inputs + actions
        return cls(
            # An impact is an outlier, and a rare reward is not.
            Ensemble(_MEMBERS, causes, inputs, huber_delta=1.0, decay=0.05),
            Ensemble(_JUDGES, causes + inputs, 2, huber_delta=np.inf),
        )


class Model:
    """The networks, fitted for some more steps to the `real` rows, of which the newest come last.

    `error` is the share of variance that it leaves unexplained on a typical row that it was not
    fitted to: that of the reward, or of the changes on average, whichever is larger. Where it
    misses a larger share of the endings, it is that share.
    """

    def __init__(
        self,
        spec: Spec,
        networks: Networks,
        real: Columns,
        slots: Array,
        steps: int,
        rng: Generator,
    ) -> None:
        self.spec, self._networks, self._discount = spec, networks, real["discounts"].max()
        inputs, following, rewards = real["inputs"], real["next_inputs"], real["rewards"][:, None]
        self._inputs, self._actions = _Scale.of(inputs), _Scale.of(self._taken(real["actions"]))
        self._rewards, self._reward_range = _Scale.of(rewards), (rewards.min(), rewards.max())
        low, high = (end(np.vstack([inputs, following]), axis=0) for end in (np.min, np.max))
        # A clock's steps differ by its rounding alone, which no model explains.
        self._changes = _Scale.of(following - inputs, 2 * np.spacing(np.maximum(-low, high)))
        self._known = low - _MARGIN * (high - low), high + _MARGIN * (high - low)

        ends, causes = real["discounts"] == 0, self._causes(inputs, real["actions"])
        whole = np.hstack([causes, self._scaled(following)])
        changes = self._changes.apply(following - inputs)
        outcomes = np.hstack([self._rewards.apply(rewards), ends[:, None]], dtype=np.float32)
        folds = slots % _FOLDS
        self._noise = _fit(networks.changes, causes, changes, folds, ends, steps, rng)
        of_reward = _fit(networks.outcomes, whole, outcomes, folds, ends, steps, rng)[0]
        varies = self._changes.deviation > 0
        self._varies = varies / max(1, varies.sum())  # weights of a mean over those
        missed = np.mean(~self._judge(whole[ends])[1]) if ends.any() else 0.0
        self.error = float(np.max([self._noise**2 @ self._varies, of_reward**2, missed]))

    def step(self, inputs: Array, actions: Array, rng: Generator) -> tuple[Columns, Array]:
        """And whether each row is to be trusted: the members agree, and it stays in known range."""
        causes, rows = self._causes(inputs, actions), np.arange(len(inputs))
        each = self._networks.changes(causes)
        changes = each[rng.integers(_MEMBERS, size=len(rows)), rows]
        # A policy that met no noise here would lean on a precision that the plant does not have.
        changes += self._noise * rng.standard_normal(changes.shape, np.float32)
        following = inputs + self._changes.undo(changes)
        rewards, ends = self._judge(np.hstack([causes, self._scaled(following)]))
        low, high = self._known
        is_known = ((low <= following) & (following <= high)).all(axis=1)
        agree = each.var(axis=0, ddof=1) @ self._varies <= _TRUSTED_SPREAD
        columns = {
            "inputs": inputs,
            "actions": actions,
            "rewards": rewards,
            "next_inputs": following,
            "discounts": self._discount * ~ends,
            "weights": np.ones(len(rows)),
        }
        return columns, agree & (is_known | ends)

    def _judge(self, whole: Array) -> tuple[Array, Array]:
        """The rewards, never better or worse than the plant has shown, and the endings."""
        rewards, ends = self._networks.outcomes(whole).mean(axis=0).T
        return self._rewards.undo(rewards).clip(*self._reward_range), ends > 0.5

    def _causes(self, inputs: Array, actions: Array) -> Array:
        return np.hstack([self._scaled(inputs), self._actions.apply(self._taken(actions))])

    def _taken(self, actions: Array) -> Array:
        """Choices have no order."""
        return self.spec.unit_actions(actions) if self.spec.choices else actions

    def _scaled(self, inputs: Array) -> Array:
        return self._inputs.apply(inputs).clip(-_CLIP, _CLIP)


def _fit(
    ensemble: Ensemble,
    inputs: Array,
    targets: Array,
    folds: Array,
    is_rare: Array,
    steps: int,
    rng: Generator,
) -> Array:
    """Returns the typical error of each output on the rows left out, as a deviation."""
    batches, tested = [], []
    for member in range(ensemble.members):
        is_own = (folds != member) | is_rare
        own, rare = np.flatnonzero(is_own), np.flatnonzero(is_rare)
        rows = rng.choice(own, (steps, _BATCH))
        rows[:, :_NEWEST_SHARE] = rng.choice(own[-_NEWEST_ROWS:], (steps, _NEWEST_SHARE))
        if len(rare):
            rows[:, -_RARE_SHARE:] = rng.choice(rare, (steps, _RARE_SHARE))
        batches.append(rows)
        tested.append(np.flatnonzero(folds == member)[-_MOST_TESTED:])
    ensemble.fit(inputs, targets, np.stack(batches, axis=1))
    errors = [ensemble(inputs[rows])[member] - targets[rows] for member, rows in enumerate(tested)]
    typical: Array = _DEVIATION_PER_MEDIAN * np.median(np.abs(np.concatenate(errors)), axis=0)
    return typical

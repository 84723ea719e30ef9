"""Short rollouts of the actor in a learned model of the plant (Janner et al., 2019).

The model is ridge regression on random Fourier features (Rahimi and Recht, 2007). It is fitted in
milliseconds and gives each row's error as if that row had been left out, so its worth is known
before anything is learned from it.
"""

import functools
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from lexci.core.arrays import Array
from lexci.core.learner import State
from lexci.data.replay.memory import Columns, ReplayMemory

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

log = logging.getLogger(__name__)

Actor = Callable[[Array, Array], Array]  # rows of inputs, and noise before the tanh, to actions

_RENEW_AFTER = 1000  # updates
_LEAST_ROWS, _MOST_ROWS, _RECENT_ROWS = 100, 2000, 100_000  # to fit to, and to choose them from
_MOST_SIGNALS = 100  # inputs and actions; with more, so few features cannot follow the plant
_FEATURES = 256
_RIDGE = 1e-2
_TRUSTED_ERROR = 0.1
_STARTS, _HORIZON = 800, 5
_NOISE = 0.7
_MOST_NOTICES = 6  # a model near the limit passes and fails in turn


class Imagination:
    """Holds the latest rollouts: none while the model is poor."""

    def __init__(self) -> None:
        self._rows: Columns = {}
        self.error: float | None = None  # of the latest model
        self._updates_left = 0
        self._notices: list[bool] = []  # whether the model was said to be in use

    def __len__(self) -> int:
        return len(self._rows.get("rewards", ()))

    def serve(self, updates: int, memory: ReplayMemory, actor: Actor, rng: Generator) -> int:
        """Renew the rollouts if that is due. Returns for how many of the updates they serve."""
        if not self._updates_left:
            self._rows, self.error, self._updates_left = {}, None, _RENEW_AFTER
            row = memory.take(np.zeros(1, np.int64))
            signals = row["inputs"].size + row["actions"].size
            if signals > _MOST_SIGNALS:
                self._say(f"its model takes {_MOST_SIGNALS} inputs and actions, not {signals}")
            elif len(memory) >= _LEAST_ROWS:
                self._renew(memory, actor, rng)
                self._say(
                    f"its model of the plant leaves {self.error:.0%} unexplained, "
                    f"and {_TRUSTED_ERROR:.0%} is the limit"
                )
        served = min(updates, self._updates_left)
        self._updates_left -= served
        return served

    def draw(self, fractions: Array) -> Columns:
        slots = (fractions * len(self)).astype(np.int64)
        return {name: values.take(slots, axis=0) for name, values in self._rows.items()}

    def state(self) -> State:
        return State(self._rows, {"error": self.error, "left": self._updates_left})

    def restore(self, state: State | None) -> None:
        self._rows, values = (state.arrays, state.values) if state else ({}, {})
        self.error, self._updates_left = values.get("error"), values.get("left", 0)

    def _say(self, why: str) -> None:
        is_used = bool(len(self))
        if self._notices[-1:] != [is_used] and len(self._notices) < _MOST_NOTICES:
            self._notices.append(is_used)
            log.info("the learner uses %s imagined steps: %s", "some" if is_used else "no", why)

    def _renew(self, memory: ReplayMemory, actor: Actor, rng: Generator) -> None:
        size = len(memory)
        recent = memory.slots((np.arange(max(0, size - _RECENT_ROWS), size) + 0.5) / size)
        some = rng.choice(recent, min(size, _MOST_ROWS), replace=False)
        # A model that has missed a rare trip would pass for good, and teach that nothing trips.
        endings = recent[memory.columns["discounts"][recent] == 0][-_LEAST_ROWS:]
        real = memory.take(np.concatenate([some, endings[~np.isin(endings, some)]]))
        # More threads would spin on the cores that minions need.
        with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            model = _Model(real, rng)
            self.error = model.error
            if model.error <= _TRUSTED_ERROR:
                self._rows = self._roll_out(model, real, actor, rng)

    def _roll_out(self, model: "_Model", real: Columns, actor: Actor, rng: Generator) -> Columns:
        inputs = real["inputs"][rng.integers(len(real["inputs"]), size=_STARTS)]
        steps = []
        for _ in range(_HORIZON):
            noise = rng.normal(0, _NOISE, (len(inputs), real["actions"].shape[1]))
            steps.append(step := model.step(inputs, actor(inputs, noise)))
            inputs = step["next_inputs"][step["discounts"] > 0]
        rows = {n: np.concatenate([s[n] for s in steps], dtype=v.dtype) for n, v in real.items()}
        finite = np.isfinite(np.column_stack(list(rows.values()))).all(axis=1)
        return {name: values[finite] for name, values in rows.items()}


class _Model:
    """Predicts the reward, whether the episode ends, and the change of each input.

    `error` is the share of variance that it leaves unexplained on rows left out: that of the
    reward, of the ending, or of the inputs on average, whichever is largest.
    """

    def __init__(self, real: Columns, rng: Generator) -> None:
        causes = np.hstack([real["inputs"], real["actions"]], dtype=np.float64)
        changes = real["next_inputs"].astype(np.float64) - real["inputs"]
        effects = np.column_stack([real["rewards"], real["discounts"] == 0, changes])
        self._mean, self._scale = causes.mean(axis=0), _or_one(causes.std(axis=0))
        size = causes.shape[1]
        self._waves = (rng.standard_normal((size, _FEATURES)) / np.sqrt(size)).astype(np.float32)
        self._phases = rng.uniform(0, 2 * np.pi, _FEATURES).astype(np.float32)
        self._usual, self._range = effects.mean(axis=0), (effects.min(axis=0), effects.max(axis=0))
        self._discount = real["discounts"].max()

        features, effects = self._features(causes), effects - self._usual
        inverse = np.linalg.inv(features.T @ features + _RIDGE * np.eye(features.shape[1]))
        self._weights = inverse @ (features.T @ effects)
        leverage = np.einsum("ij,ij->i", features @ inverse, features)
        left_out = (effects - features @ self._weights) / (1 - leverage[:, None])
        varies = self._range[0] < self._range[1]
        shares = varies * np.square(left_out).mean(axis=0) / _or_one(effects.var(axis=0))
        self.error = float(max(*shares[:2], shares[2:].sum() / max(1, varies[2:].sum())))

    def step(self, inputs: Array, actions: Array) -> Columns:
        features = self._features(np.hstack([inputs, actions], dtype=np.float64))
        # Nothing better, worse or quicker than what the plant has shown.
        effects = np.clip(self._usual + features @ self._weights, *self._range)
        return {
            "inputs": inputs,
            "actions": actions,
            "rewards": effects[:, 0],
            "next_inputs": inputs + effects[:, 2:],
            "discounts": self._discount * (effects[:, 1] < 0.5),
            "weights": np.ones(len(inputs)),
        }

    def _features(self, causes: Array) -> Array:
        scaled = (causes - self._mean) / self._scale
        waves = np.cos(scaled.astype(np.float32) @ self._waves + self._phases)
        return np.hstack([waves, scaled, np.ones((len(scaled), 1))])


def _or_one(values: Array) -> Array:
    return np.where(values > 0, values, 1.0)


@functools.cache
def _thread_pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController  # the light install lacks it

    return ThreadpoolController()

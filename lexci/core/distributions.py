"""A stochastic policy's actions, for one input or for rows of them.

Actions are flat, in physical units and in the policy's own space: under residual control, the
correction. They have the shape (..., values), and a Categorical is of one discrete value.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lexci.core.action_parts import DiscreteValue
from lexci.core.arrays import Array
from lexci.core.spec import Spec

_LOG_TWO_PI = math.log(2 * math.pi)
_NEARLY_ONE = 1 - 2.0**-24  # the last float32 before it


@dataclass(frozen=True, eq=False)
class Gaussian:
    """centre + half_range * u, where u is a normal draw or, if `squashed`, its tanh.

    Without the tanh, an action may lie beyond its bounds. Clipping it is left to the guard, so the
    density is that of the proposed action.
    """

    mean: Array  # of the draw
    log_sigma: Array
    squashed: bool
    centre: Array
    half_range: Array

    def mode(self) -> Array:
        """The action without noise."""
        return self.actions(self.mean)

    def sample(self, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal(self.mean.shape)
        return self.actions(self.mean + np.exp(self.log_sigma) * normal)

    def actions(self, draws: Array) -> Array:
        actions: Array = self.centre + self.half_range * (
            np.tanh(draws) if self.squashed else draws
        )
        return actions

    def log_likelihood(self, actions: Array, draws: Array | None = None) -> Array:
        """The log density in physical units. Near a bound, it needs `draws` to be exact."""
        if draws is None:
            draws = draws_behind(actions, self.squashed, self.centre, self.half_range)
        normal = (draws - self.mean) * np.exp(-self.log_sigma)
        each = -0.5 * (normal**2 + _LOG_TWO_PI) - self.log_sigma
        result: Array = (each - log_slope(draws, self.squashed, self.half_range)).sum(axis=-1)
        return result


def draws_behind(actions: Array, squashed: bool, centre: Array, half_range: Array) -> Array:
    """The normal draws that gave these actions, as far as a rounded tanh can be undone."""
    unit: Array = (actions - centre) / half_range
    return np.arctanh(np.clip(unit, -_NEARLY_ONE, _NEARLY_ONE)) if squashed else unit


def log_slope(draws: Array, squashed: bool, half_range: Array) -> Array:
    """Of each physical action value by its draw."""
    of_tanh = 2 * (math.log(2) - np.logaddexp(draws, -draws)) if squashed else np.zeros_like(draws)
    result: Array = of_tanh + np.log(half_range)
    return result


@dataclass(frozen=True, eq=False)
class Categorical:
    """Entry i stands for the action `start` + i."""

    log_probabilities: Array  # minus infinity where masked
    start: int

    @classmethod
    def of(cls, logits: Array, allowed: Array | None, start: int) -> "Categorical":
        """A mask that allows nothing, as after an episode's end, counts as none."""
        logits = logits.astype(np.float64)
        if allowed is not None:
            logits = np.where(allowed | ~allowed.any(axis=-1, keepdims=True), logits, -np.inf)
        logits -= logits.max(axis=-1, keepdims=True)
        return cls(logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True)), start)

    @property
    def probabilities(self) -> Array:
        probabilities: Array = np.exp(self.log_probabilities)
        return probabilities

    def mode(self) -> Array:
        mode: Array = self.start + self.log_probabilities.argmax(axis=-1, keepdims=True)
        return mode

    def sample(self, rng: np.random.Generator) -> Array:
        # By Gumbel's trick, with which no rounding can pick a masked action.
        noisy = self.log_probabilities + rng.gumbel(size=self.log_probabilities.shape)
        chosen: Array = self.start + noisy.argmax(axis=-1, keepdims=True)
        return chosen

    def log_likelihood(self, actions: Array) -> Array:
        """Minus infinity for an action that is masked, or none of the choices."""
        entries = self.start + np.arange(self.log_probabilities.shape[-1])
        result: Array = np.where(actions == entries, self.log_probabilities, -np.inf).max(axis=-1)
        return result


def categoricals(
    values: Sequence[DiscreteValue], logits: Array, allowed: Array | None
) -> list[Categorical]:
    masks = (None if allowed is None else allowed[..., value.entries] for value in values)
    pairs = zip(values, masks, strict=True)
    return [Categorical.of(logits[..., value.entries], mask, value.first) for value, mask in pairs]


@dataclass(frozen=True, eq=False)
class Product:
    """Of several discrete values, or of both kinds. Each is drawn by itself."""

    spec: Spec
    gaussian: Gaussian | None
    categoricals: Sequence[Categorical]

    def mode(self) -> Array:
        continuous = self.gaussian.mode() if self.gaussian else None
        return self.spec.joined(continuous, [each.mode()[..., 0] for each in self.categoricals])

    def sample(self, rng: np.random.Generator) -> Array:
        continuous = self.gaussian.sample(rng) if self.gaussian else None
        return self.spec.joined(continuous, [c.sample(rng)[..., 0] for c in self.categoricals])

    def log_likelihood(self, actions: Array) -> Array:
        pairs = zip(self.spec.discrete, self.categoricals, strict=True)
        terms = [each.log_likelihood(actions[..., [value.place]]) for value, each in pairs]
        if self.gaussian:
            terms.append(self.gaussian.log_likelihood(actions[..., self.spec.continuous]))
        return np.asarray(sum(terms))

"""Explores with noise on the actor's weights (Plappert et al., 2018)."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from lexci.core.arrays import Array
from lexci.core.job import Exploration
from lexci.core.layers import GRU, Dense
from lexci.core.network import RecurrentState
from lexci.core.policy import MEAN, Policy

# Nobody can tell beforehand what a change of the weights does to an action. So the action stays
# within this many target distances of the policy's own, as Gaussian noise nearly always does.
REACH = 3.0

_Layer = TypeVar("_Layer", bound=Dense | GRU)


class ParameterNoise:
    """A perturbed copy of a policy, for one job."""

    def __init__(self, policy: Policy, settings: Exploration, rng: np.random.Generator) -> None:
        def perturbed(layer: _Layer) -> _Layer:
            changes = {
                name: values + settings.weight_sigma * rng.standard_normal(values.shape, np.float32)
                for name, values in vars(layer).items()
                if isinstance(values, np.ndarray)
            }
            return replace(layer, **changes)  # type: ignore[arg-type]

        trunk = tuple(perturbed(layer) for layer in policy.trunk)
        self._noisy = policy.replace(trunk=trunk, heads={MEAN: perturbed(policy.heads[MEAN])})
        self._reach = REACH * settings.sigma
        self._squares, self._values = 0.0, 0
        self.memory: RecurrentState | None = policy.new_memory()

    @property
    def distance(self) -> float | None:
        """The root mean square of noisy less clean actions so far, before they were held near."""
        return math.sqrt(self._squares / self._values) if self._values else None

    def around(self, clean: Array, flat_input: Array) -> Array:
        """Both actions are fractions of half the range."""
        difference = self._noisy.mean(flat_input, self.memory) - clean
        self._squares += float(difference.dot(difference))
        self._values += len(difference)
        action: Array = clean + np.minimum(np.maximum(difference, -self._reach), self._reach)
        return action

    def follow(self, flat_input: Array) -> None:
        """A step passes in which another acts."""
        self._noisy.mean(flat_input, self.memory)

    def remember(self, action: Array) -> None:
        if self.memory:
            self._noisy.remember(self.memory, action)

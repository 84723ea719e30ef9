"""Adam in NumPy, for what is trained without torch."""

import numpy as np

from lexci.core.arrays import Array


class Adam:
    """Its mean has no bias correction, so the first steps are small."""

    def __init__(self, like: Array, epsilon: float) -> None:
        self._mean, self._square = np.zeros_like(like), np.zeros_like(like)
        self._epsilon, self._steps = epsilon, 0

    def step(self, gradient: Array, rate: float) -> Array:
        """What to subtract from the weights."""
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += max(0.01, 1 / self._steps) * (gradient**2 - self._square)
        result: Array = rate * self._mean / (np.sqrt(self._square) + self._epsilon)
        return result

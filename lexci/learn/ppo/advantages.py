"""Generalised advantage estimation (Schulman et al., 2016)."""

import numpy as np

from lexci.core.arrays import Array, named
from lexci.core.batch import Batch


def continuing(batch: Batch) -> Array:
    """Whether each row is followed by the next step of its own episode."""
    follows = np.ones(len(batch) - 1, bool)
    if batch.episode_ids is not None:
        follows &= batch.episode_ids[:-1] == batch.episode_ids[1:]
    if batch.steps is not None:
        follows &= batch.steps[:-1] + 1 == batch.steps[1:]
    for name, values in named(batch.observations).items():
        same = named(batch.next_observations)[name][:-1] == values[1:]
        follows &= same.all(axis=tuple(range(1, same.ndim)))
    return np.append(follows, False)


def advantages(errors: Array, discounts: Array, follows: Array, gae_lambda: float) -> Array:
    """Sums each row's TD error and, fading, those of its episode's later rows.

    Where an episode is cut short the sum ends, and the last error has bootstrapped.
    """
    result, later = errors.tolist(), 0.0
    fading = (gae_lambda * discounts * follows).tolist()
    for row in reversed(range(len(result))):
        result[row] = later = result[row] + fading[row] * later
    return np.array(result)

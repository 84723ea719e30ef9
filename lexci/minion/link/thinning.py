"""Makes fewer rows of many, and loses no peak."""

from dataclasses import replace

import numpy as np

from lexci.core.scope import Samples


def thinned(samples: Samples, most: int) -> Samples:
    """Each stretch becomes its first and last row, with each channel's extremes in their order."""
    values, count, stretches = samples.values, len(samples.steps), max(most // 2, 1)
    if count <= 2 * stretches:
        return samples
    edges = np.arange(stretches + 1) * count // stretches
    starts, numbers = edges[:-1], np.arange(count)[:, None]
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    low_at, high_at = (
        np.minimum.reduceat(
            np.where(values == extreme.repeat(np.diff(edges), axis=0), numbers, count), starts
        )
        for extreme in (low, high)
    )
    pairs = np.where(
        (low_at <= high_at)[:, None], np.stack([low, high], 1), np.stack([high, low], 1)
    )
    kept = np.stack([starts, edges[1:] - 1], 1).ravel()
    return replace(
        samples,
        steps=samples.steps[kept],
        times=samples.times[kept],
        values=pairs.reshape(len(kept), -1),
        interventions=np.bitwise_or.reduceat(samples.interventions, starts).repeat(2),
    )

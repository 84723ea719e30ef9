"""The random numbers of exploration. A job's follow from its seed, alone or among other jobs."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lexci.core.arrays import Array
from lexci.core.job import Exploration, Job
from lexci.core.spec import Spec

_STREAM = 1  # keeps these draws apart from the reset's and the relabelling's
_BLOCK = 256  # steps that are drawn at once


def noise_generator(job: Job) -> np.random.Generator:
    return np.random.default_rng([job.seed, _STREAM])


def noise_blocks(
    spec: Spec, settings: Sequence[Exploration], rngs: Iterable[np.random.Generator], anew: Array
) -> Iterator[tuple[Array, Array]]:
    """Numbers of the shape (steps, jobs, continuous values), and their log densities if known.

    In a warm-up they are the action. Added noise is the part that is new in each step, in physical
    units; `anew` says for which jobs no earlier part remains. Other numbers are as drawn.
    """
    streams = [_drawn(spec, each, rng) for each, rng in zip(settings, rngs, strict=True)]
    random_steps = np.array([each.random_steps for each in settings])
    # The share of new noise that keeps the standard deviation at sigma, whatever theta is.
    fresh = math.sqrt(1 - settings[0].persistence ** 2)
    spread = np.array([each.added_sigma * fresh for each in settings])
    centre, half_range = spec.continuous_range
    size, log_volume = len(centre), np.log(half_range).sum()
    for first in itertools.count(0, _BLOCK):
        numbers = drawn = np.stack(list(map(next, streams)), axis=1)
        densities = np.full(drawn.shape[:2], np.nan)
        steps = np.arange(first, first + _BLOCK)[:, None]
        if spread[0]:
            # With nothing before it, the first draw has the full spread.
            share = np.where(anew & (steps == random_steps), fresh, 1.0)
            numbers = drawn * spread[:, None] * half_range / share[..., None]
            densities = -0.5 * (drawn**2).sum(axis=2) - log_volume
            densities -= size * np.log(spread / share * math.sqrt(2 * math.pi))
        if (warm := steps < random_steps).any():
            numbers[warm] = centre + half_range * drawn[warm]
            densities[warm] = -size * math.log(2) - log_volume
        yield numbers, densities


def gumbel_blocks(spec: Spec, rngs: Sequence[np.random.Generator]) -> Iterator[Array]:
    """Of the shape (steps, jobs, choices). Beside continuous values, from streams of their own."""
    rngs = [rng.spawn(1)[0] for rng in rngs] if spec.continuous.size else rngs
    while True:
        yield np.stack([rng.gumbel(size=(_BLOCK, spec.choices)) for rng in rngs], axis=1)


def _drawn(spec: Spec, settings: Exploration, rng: np.random.Generator) -> Iterator[Array]:
    """Uniform numbers, and then normal ones."""
    shape = _BLOCK, len(spec.continuous)
    whole_blocks, rest = divmod(settings.random_steps, _BLOCK)
    for _ in range(whole_blocks):
        yield rng.uniform(-1, 1, shape)
    head = rng.uniform(-1, 1, (rest, shape[1]))
    while True:
        # Added noise takes each block backwards. Another order would change every seeded run.
        normal = rng.standard_normal(shape)[:: -1 if settings.added_sigma else 1]
        yield np.concatenate([head, normal[: _BLOCK - rest]])
        head = normal[_BLOCK - rest :]

"""Estimates what a new sensor would have shown in the steps from before it was fitted.

It is stochastic EM (Celeux and Diebolt, 1985) on a linear model. Each estimate is drawn, and is
not the likeliest value: that would be smoother than a measurement, and seem to foretell the others.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from lexci.core.arrays import Array
from lexci.models.structure import Series, Structure

_ROUNDS = 3
_RIDGE = 1e-3
_PRIOR = 0.5  # a value that nothing else tells is drawn within about two standard deviations


def imputed(
    older: Sequence[Series],
    missing: Sequence[Sequence[int]],
    whole: Sequence[Series],
    structure: Structure,
    rng: np.random.Generator,
) -> list[Series]:
    """`older` with its `missing` signals drawn. All are standardised by those that are `whole`."""
    drawn: list[Series] = []
    for _ in range(_ROUNDS):
        pasts, changes = structure.rows([*drawn, *whole])
        pasts = _with_ones(pasts)
        ridge = _RIDGE * np.eye(pasts.shape[1])
        weights = np.linalg.solve(pasts.T @ pasts + ridge, pasts.T @ changes)
        residuals = changes - pasts @ weights
        spread = residuals.T @ residuals / len(residuals) + 1e-9 * np.eye(changes.shape[1])
        whitening = np.linalg.inv(np.linalg.cholesky(spread))
        pairs = zip(older, missing, strict=True)
        drawn = [_draw(*pair, structure, weights, whitening, rng) for pair in pairs]
    return drawn


def _draw(
    series: Series,
    missing: Sequence[int],
    structure: Structure,
    weights: Array,
    whitening: Array,
    rng: np.random.Generator,
) -> Series:
    """The whitened residuals are linear in the missing values: least squares, with noise added."""
    outputs, width, reach = series.outputs.copy(), len(structure.signals), structure.reach
    outputs[:, missing] = 0.0
    pasts, changes = structure.rows([Series(outputs, series.inputs)])
    if not (len(pasts) and missing):
        return Series(outputs, series.inputs)
    residuals = (changes - _with_ones(pasts) @ weights) @ whitening.T
    own = np.array([structure.signals.index(signal) for signal in missing])
    # By how many steps ago a value stood, its effect on one step's residuals.
    effects = {lag: -whitening @ weights[lag * width + own].T for lag in range(structure.order)}
    effects[-1], effects[0] = whitening[:, own], effects[0] - whitening[:, own]
    size = len(outputs) * len(own)
    slopes = sparse.csc_matrix((residuals.size, size))
    for lag, effect in effects.items():
        slopes += sparse.kron(sparse.eye(len(pasts), len(outputs), reach - lag), effect, "csc")
    aim = slopes.T @ (rng.standard_normal(residuals.size) - residuals.ravel())
    normal = slopes.T @ slopes + _PRIOR**2 * sparse.eye(size)
    values = spsolve(normal.tocsc(), aim + _PRIOR * rng.standard_normal(size))
    outputs[:, missing] = values.reshape(len(outputs), -1)
    return Series(outputs, series.inputs)


def _with_ones(rows: Array) -> Array:
    return np.hstack([rows, np.ones((len(rows), 1))])

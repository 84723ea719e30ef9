"""Refines a model that was fitted one step ahead by the error of its free runs.

Small errors of one step add up over a run, most of all on a slow plant. This is the method of
Levenberg and Marquardt, with each prediction's derivatives carried along the run.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lexci.core.arrays import Array
from lexci.models.dynamics import Dynamics
from lexci.models.regression import DYNAMICS, HIDDEN, Regression, whitening
from lexci.models.structure import Series

_HORIZON, _OVERLAP = 64, 4  # steps of a run; how many runs cover a step
_RUNS = (12, 128)  # with fewer, the weights would follow chance
_PRODUCTS = 2e9  # multiplications that an iteration may take
_ITERATIONS, _TRIES = 20, 8
_ALIKE = 10.0  # so many steps' errors count as one against the price of the weights


def refined(dynamics: Dynamics, series: Sequence[Series], rng: np.random.Generator) -> Dynamics:
    """Each member on runs of its own. With too few steps or too many signals, it stays as it is."""
    pasts, measured = dynamics.rows(series)
    lengths = [max(len(each.inputs) - dynamics.structure.reach, 0) for each in series]
    horizon = min(_HORIZON, max(lengths))
    firsts = np.cumsum([0, *lengths[:-1]])
    starts = np.concatenate(
        [at + np.arange(length - horizon + 1) for at, length in zip(firsts, lengths, strict=True)]
    )
    members = list(zip(dynamics.regression.hidden, dynamics.regression.output, strict=True))
    affordable = _PRODUCTS / (horizon * dynamics.width * sum(map(np.size, members[0])) ** 2)
    count = int(min(_OVERLAP * len(pasts) / horizon, affordable, _RUNS[1]))
    if count < _RUNS[0]:
        return dynamics
    price, damping = _prices(pasts, (measured - pasts[:, : dynamics.width]).std(axis=0))
    weight, found = min(len(pasts), count * horizon) / _ALIKE, []
    for hidden, output in members:
        spread = (np.arange(count) + rng.random(count)) * len(starts) / count
        rows = starts[spread.astype(int)] + np.arange(horizon)[:, None]
        runs = _Runs(dynamics, pasts[rows], measured[rows])
        flat = _minimum(runs, np.r_[hidden.ravel(), output.ravel()], weight, price, damping)
        found.append(runs.layers(flat))
    return replace(dynamics, regression=Regression(*map(np.array, zip(*found, strict=True))))


class _Runs:
    """Free runs of one member, side by side. Arrays are (step, run, ...)."""

    def __init__(self, dynamics: Dynamics, pasts: Array, measured: Array) -> None:
        self._dynamics, self._measured = dynamics, measured
        self._pasts = np.concatenate([pasts, np.ones((*pasts.shape[:2], 1))], axis=2)
        self._own = dynamics.width * dynamics.structure.order  # the outputs' part of a past

    def layers(self, flat: Array) -> tuple[Array, Array]:
        hidden, output = np.split(flat, [HIDDEN * self._pasts.shape[2]])
        return hidden.reshape(HIDDEN, -1), output.reshape(self._dynamics.width, -1)

    def errors(self, flat: Array) -> tuple[Array, Array]:
        """Flat, and what the output layer was given at each step."""
        (hidden, output), given = self.layers(flat), []

        def change(past: Array) -> Array:
            given.append(np.concatenate([np.tanh(past @ hidden.T), past], axis=1))
            result: Array = given[-1] @ output.T
            return result

        return (self._dynamics.run(self._pasts, change) - self._measured).ravel(), np.array(given)

    def derivatives(self, flat: Array, given: Array) -> Array:
        """Of each error by each weight."""
        (hidden, output), own, width = self.layers(flat), self._own, self._dynamics.width
        (low, high), runs = self._dynamics.limits, given.shape[1]
        of_past, found = np.zeros((runs, own, len(flat))), []
        for row in given:
            features, past = row[:, :HIDDEN], row[:, HIDDEN:]
            slopes = output[:, :HIDDEN] * (1 - features**2)[:, None]
            by_past = slopes @ hidden[:, :own] + output[:, HIDDEN : HIDDEN + own]
            direct = (
                slopes[..., None] * past[:, None, None],
                np.eye(width)[..., None] * row[:, None, None],
            )
            total = of_past[:, :width] + by_past @ of_past
            total += np.concatenate([each.reshape(runs, width, -1) for each in direct], axis=2)
            value = past[:, :width] + row @ output.T
            found.append(total * ((low <= value) & (value <= high))[..., None])
            of_past = np.concatenate([found[-1], of_past[:, : own - width]], axis=1)
        return np.reshape(found, (-1, len(flat)))


def _prices(pasts: Array, changes: Array) -> tuple[Array, Array]:
    """Quadratic forms of the flat weights: of the network's size, and of a step's length."""
    back = np.linalg.inv(whitening(pasts, DYNAMICS.floor))
    on_past, split = back @ back.T, HIDDEN * len(back)
    per_output = np.zeros((2, HIDDEN + len(back), HIDDEN + len(back)))
    per_output[:, :HIDDEN, :HIDDEN], per_output[1, HIDDEN:, HIDDEN:] = np.eye(HIDDEN), on_past
    size = split + len(changes) * per_output.shape[1]
    forms = np.zeros((2, size, size))
    forms[:, :split, :split] = np.kron(np.eye(HIDDEN), on_past)
    forms[:, split:, split:] = np.kron(np.diag(1 / (changes**2 + 1e-12)), per_output)
    return forms[0], forms[1]


def _minimum(runs: _Runs, flat: Array, weight: float, price: Array, damping: Array) -> Array:
    (errors, given), caution = runs.errors(flat), 100.0
    for _ in range(_ITERATIONS):
        scale, slopes = weight / (errors @ errors + 1e-12), runs.derivatives(flat, given)
        curvature = scale * slopes.T @ slopes + price
        gradient = scale * slopes.T @ errors + price @ flat
        if not np.isfinite(curvature).all():
            break
        loss = scale * errors @ errors + flat @ price @ flat
        for _ in range(_TRIES):
            tried = flat - np.linalg.solve(curvature + caution * damping, gradient)
            found = runs.errors(tried)
            if scale * found[0] @ found[0] + tried @ price @ tried < loss:
                flat, (errors, given), caution = tried, found, caution / 4
                break
            caution *= 5
        else:
            break
    return flat

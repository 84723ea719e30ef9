"""A plant's model: an ensemble that predicts the next measurement from a window of the past."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.models.regression import BLOCK, DYNAMICS, Regression, fit_regression, unseen_by
from lexci.models.structure import Series, Structure, find_structure

MOST_SIGNALS = 64  # observed values that a model is offered
_FEWEST_STEPS_TO_FIT = 40
_FREE_RUNS = 400
_CONSTANT = 1e-9  # a deviation, relative to the signal's size


class Scale(NamedTuple):
    mean: Array
    deviation: Array

    @classmethod
    def of(cls, rows: Array) -> "Scale":
        mean, deviation = rows.mean(axis=0), rows.std(axis=0)
        return cls(mean, np.where(varies(rows), deviation, 1.0))

    def standardised(self, rows: Array) -> Array:
        result: Array = (rows - self.mean) / self.deviation
        return result

    def physical(self, rows: Array) -> Array:
        result: Array = rows * self.deviation + self.mean
        return result


class Accuracy(NamedTuple):
    """Of a free run over held-out steps, for each signal at the horizon where it does best."""

    ahead: Array  # steps
    errors: Array  # root mean square
    changes: Array  # the same for the best constant: the last value, the recent or the whole mean


def varies(rows: Array) -> Array:
    result: Array = rows.std(axis=0) > _CONSTANT * np.abs(rows).max(axis=0)
    return result


@dataclass(frozen=True, eq=False)
class PlantModel:
    """All but the two scales is in standardised units, and about the structure's signals.

    What the regression cannot predict is the sensors' noise and the loads. A simulation gets both
    by adding stretches of `residuals` to its predictions.
    """

    outputs: Scale
    inputs: Scale
    structure: Structure
    regression: Regression  # from the structure's past to the change of its signals
    residuals: Array  # (steps, signals), each by the member that has not seen that step
    linearised: Array  # the regression, over the data
    disagreement: Array  # between two members, that is rare on the data
    evidence: Array  # for each input, that it has an effect; see `find_structure`
    accuracy: Accuracy

    def standardised(self, series: Sequence[Series]) -> list[Series]:
        return standardised(series, self.outputs, self.inputs)


def fit_plant_model(
    series: Sequence[Series], wanted: Sequence[int], others: Sequence[int], rng: np.random.Generator
) -> PlantModel | None:
    """It predicts the signals `wanted`, and those `others` that help. None with too few steps."""
    outputs, inputs = (np.vstack(part) for part in zip(*series, strict=True))
    if len(inputs) < _FEWEST_STEPS_TO_FIT:
        return None
    scales = Scale.of(outputs), Scale.of(inputs)
    series = standardised(series, *scales)
    others = [signal for signal in others if varies(outputs[:, signal])]
    structure, evidence = find_structure(series, wanted, others)
    pasts, changes = structure.rows(series)
    regression = fit_regression(pasts, changes, DYNAMICS, rng)
    rows, predictions = np.arange(len(pasts)), regression(pasts)
    residuals = changes - predictions[unseen_by(rows), rows]
    disagreement = np.quantile(np.abs(predictions - np.roll(predictions, 1, 0)), 0.99, axis=(0, 1))
    steps = np.concatenate(
        [np.arange(max(len(each.inputs) - structure.reach, 0)) for each in series]
    )
    accuracy = _accuracy(structure, regression, pasts, changes, steps)
    linearised = regression.linearised(pasts)
    return PlantModel(
        *scales, structure, regression, residuals, linearised, disagreement, evidence, accuracy
    )


def standardised(series: Sequence[Series], outputs: Scale, inputs: Scale) -> list[Series]:
    return [Series(outputs.standardised(y), inputs.standardised(u)) for y, u in series]


def _accuracy(
    structure: Structure, regression: Regression, pasts: Array, changes: Array, steps: Array
) -> Accuracy:
    """`steps` numbers the rows within their episode."""
    width, length = len(structure.signals), min(BLOCK, int(steps.max()) // 2 + 1)
    starts = np.arange(0, len(pasts), max(len(pasts) // _FREE_RUNS, 1))
    window, found = pasts[starts, : width * structure.order], []
    recent = window.reshape(len(starts), -1, width)
    guesses = recent[:, 0], recent.mean(axis=1), np.zeros_like(recent[:, 0])
    for ahead in range(length):
        rows = np.minimum(starts + ahead, len(pasts) - 1)
        given = np.hstack([window, pasts[rows, window.shape[1] :]])
        following = np.clip(window[:, :width] + regression.held_out(given, rows), -1e3, 1e3)
        window = np.hstack([following, window[:, :-width]])
        goes_on = (steps[rows] == steps[starts] + ahead) & (rows == starts + ahead)
        misses = (pasts[rows, :width] + changes[rows] - [following, *guesses])[:, goes_on]
        found.append(np.sqrt((misses**2).sum(axis=1) / max(goes_on.sum(), 1)))
    errors, stills = np.array(found)[:, 0], np.array(found)[:, 1:].min(axis=1)
    best, signals = ((errors + 1e-12) / (stills + 1e-12)).argmin(axis=0), np.arange(width)
    return Accuracy(best + 1, errors[best, signals], stills[best, signals])

"""Tells from recordings what moves each signal: the actions, the scenario, or a feedback loop."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.models.identified import Roles
from lexci.models.plant_model import Scale, standardised, varies
from lexci.models.structure import CLEAR_EFFECT, Series, find_structure, longest_lag

_OWN_LAGS = 8
_PLAIN_EFFECT = 0.3  # of a scheduled signal's unexplained variance; less is an accident
_SCHEDULED = 0.75  # the share of the steps at which such a signal goes straight on
_FOLLOWED = 0.8  # an output's distance from its reference, over that reference's deviation


class Help(NamedTuple):
    """What some signals add to the prediction of another from its own past."""

    share: float  # of the variance that was left
    is_clear: bool  # it is more than chance would add


def help_of(
    wanted: Sequence[Array], own: Sequence[Array], more: Sequence[Array], lags: range
) -> Help:
    """Granger's test. Each has an array of rows for each episode, and `more` is taken at `lags`."""
    own_lags = range(1, min(_OWN_LAGS, lags.stop - 1) + 1)
    columns: list[list[Array]] = [[], [], []]
    for values, past, other in zip(wanted, own, more, strict=True):
        steps = np.arange(lags.stop - 1, len(values))[:, None]
        parts = values[steps], past[steps - own_lags], other[steps - lags]
        for found, part in zip(columns, parts, strict=True):
            found.append(part.reshape(len(steps), math.prod(part.shape[1:])))
    target, base, added = (Scale.of(rows).standardised(rows) for rows in map(np.vstack, columns))
    before, after = (_left(target, given) for given in (base, np.hstack([base, added])))
    count, terms = len(target), added.shape[1]
    free = max(count - base.shape[1] - terms - 1, 1)
    excess = (before - after) / after * free - terms  # the F statistic's, over what chance gives
    return Help(max(excess, 0.0) / free * after / before, excess > 6 * math.sqrt(2 * terms) + 10)


def scenario_signals(series: Sequence[Series], candidates: Collection[int]) -> list[int]:
    """Those of the candidates on which the actions have no effect."""
    outputs = np.vstack([each.outputs for each in series])
    actions, lags = [each.inputs for each in series], range(1, longest_lag(series) + 1)
    # An effect whose sign depends on another signal, as a torque's on a cosine, cancels out.
    products = [
        (u[:, :, None] * y[:-1, None]).reshape(len(u), -1) for y, u in _standardised(series)
    ]

    def is_driven(signal: int) -> bool:
        own = [each.outputs[:, [signal]] for each in series]
        found = help_of(own, own, actions, lags)
        if _is_scheduled(own):  # one that changes at fixed times shows faintly in the actions
            return found.is_clear and found.share > _PLAIN_EFFECT
        return found.is_clear or help_of(own, own, products, range(1, min(lags.stop, 3))).is_clear

    return [each for each in candidates if not (varies(outputs[:, each]) and is_driven(each))]


def find_roles(
    records: Sequence[Series], replayed: Collection[int], references: Collection[int]
) -> Roles:
    """A setpoint acts only through the controller, so it is never taken for a disturbance."""
    outputs, size = np.vstack([each.outputs for each in records]), records[0].inputs.shape[1]
    predicted = tuple(place for place in range(outputs.shape[1]) if place not in replayed)
    candidates = tuple(
        place
        for place in sorted(set(replayed) - set(references))
        if varies(outputs[:, place]) and not _is_followed(outputs[:, place], outputs[:, predicted])
    )
    if not candidates:
        return Roles(predicted, ())
    standard = _standardised([Roles(predicted, candidates).series(each) for each in records])
    _, evidence = find_structure(standard, range(len(predicted)), ())
    acting = zip(candidates, evidence[size:], strict=True)
    return Roles(predicted, tuple(place for place, each in acting if each > CLEAR_EFFECT))


def _is_followed(reference: Array, outputs: Array) -> bool:
    """Whether one of the outputs stays near that signal, as it would near its setpoint."""
    distances = np.sqrt(((outputs - reference[:, None]) ** 2).mean(axis=0))
    return bool(np.any(distances < _FOLLOWED * reference.std()))


def feedback_share(series: Sequence[Series], outputs: Sequence[int], known: Sequence[int]) -> Array:
    """For each action, the share of its surprises that answers those outputs.

    A surprise is what its own past and the signals `known` leave open.
    """
    lags = range(min(_OWN_LAGS, longest_lag(series)) + 1)
    measured, shares = [each.outputs[:-1, outputs] for each in series], []
    for index in range(series[0].inputs.shape[1]):
        own = [each.inputs[:, [index]] for each in series]
        past = [np.hstack([each.inputs, each.outputs[1:, known]]) for each in series]
        shares.append(help_of(own, past, measured, lags).share)
    return np.array(shares)


def _standardised(series: Sequence[Series]) -> list[Series]:
    return standardised(series, *(Scale.of(np.vstack(part)) for part in zip(*series, strict=True)))


def _left(target: Array, given: Array) -> float:
    weights = np.linalg.lstsq(given, target, rcond=1e-9)[0]
    return float(((target - given @ weights) ** 2).mean()) + 1e-12


def _is_scheduled(signal: Sequence[Array]) -> bool:
    """Whether it is made of steps and ramps. A coarse sensor moves by one count at a time."""
    values = np.vstack(signal)
    moves, bends = (np.abs(np.vstack([np.diff(each, n, 0) for each in signal])) for n in (1, 2))
    least = 1e-4 * values.std()
    moves = moves[moves > least]
    if not moves.size:
        return True
    is_coarse = np.median(moves) < 1.5 * moves.min() and np.ptp(values) > 8 * moves.min()
    return bool((bends <= least).mean() > _SCHEDULED and not is_coarse)

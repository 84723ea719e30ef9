"""Finds what a plant's next measurement depends on: which signals, after which dead time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array

CLEAR_EFFECT = 25.0  # an input's evidence, in twice the log-likelihood: five standard errors
_ORDERS = (1, 2, 3, 4, 6, 8)
_LONGEST_LAG = 40
_ROWS_PER_LAG = 4  # of a typical episode, so that most of its steps have a whole past
_LAG_PRICE = 4.0  # in twice the log-likelihood: a lag must matter at about the 5% level
_JUMP, _MOST_JUMPS = 6.0, 0.1  # in median residuals; as a share of the rows
_RIDGE = 1e-9


class Series(NamedTuple):
    """Consecutive steps of one episode."""

    outputs: Array  # (steps + 1, signals)
    inputs: Array  # (steps, inputs)

    def part(self, start: int, stop: int) -> "Series":
        return Series(self.outputs[start : stop + 1], self.inputs[start:stop])


@dataclass(frozen=True)
class Structure:
    """The next value of each of `signals` follows from their last `order` values, and from each
    input's `spans` values up to the one of `delays` steps ago."""

    signals: tuple[int, ...]
    order: int
    delays: tuple[int, ...]
    spans: tuple[int, ...]

    @property
    def output_lags(self) -> list[tuple[int, int]]:
        return [(signal, lag) for lag in range(self.order) for signal in self.signals]

    @property
    def input_lags(self) -> list[tuple[int, int]]:
        windows = enumerate(zip(self.delays, self.spans, strict=True))
        return [(index, delay + lag) for index, (delay, span) in windows for lag in range(span)]

    @property
    def reach(self) -> int:
        """An episode's first so many steps lack a whole past."""
        return max(lag for _, lag in (*self.output_lags, *self.input_lags))

    def rows(self, series: Sequence[Series]) -> tuple[Array, Array]:
        """For each step with a whole past: that past, and the change of the signals."""
        pasts, changes, first = [], [], self.reach
        (signals, ago), (inputs, before) = (
            np.transpose(self.output_lags),
            np.transpose(self.input_lags),
        )
        for each in series:
            steps = np.arange(first, len(each.inputs))[:, None]
            pasts.append(
                np.hstack([each.outputs[steps - ago, signals], each.inputs[steps - before, inputs]])
            )
            changes.append(np.diff(each.outputs[first:, self.signals], axis=0))
        return np.vstack(pasts), np.vstack(changes)


def longest_lag(series: Sequence[Series]) -> int:
    """How many steps of an input's past these episodes can tell the effect of."""
    lengths = [len(each.inputs) for each in series]
    typical = int(np.average(lengths, weights=lengths))
    return int(np.clip(typical // _ROWS_PER_LAG, 1, _LONGEST_LAG))


def find_structure(
    series: Sequence[Series], wanted: Sequence[int], others: Sequence[int]
) -> tuple[Structure, Array]:
    """The linear model that predicts `wanted` best for its size, with any of `others` that help.

    The series are standardised. It also returns, for each input, what that adds to twice the
    log-likelihood, less the price of its lags.
    """
    lags, inputs = longest_lag(series), series[0].inputs.shape[1]
    widest = Structure((*wanted, *others), min(_ORDERS[-1], lags), (0,) * inputs, (lags,) * inputs)
    criterion = _Criterion(series, widest)
    best = Structure(tuple(wanted), min(4, lags), widest.delays, widest.spans)
    for _ in range(3):
        while True:  # each signal that adds more than chance would
            more = [
                replace(best, signals=(*best.signals, s)) for s in others if s not in best.signals
            ]
            found = min([best, *more], key=lambda each: criterion(each, wanted, criterion.strict))
            if found is best:
                break
            best = found
        signals = best.signals
        for index in range(inputs):
            best = min(_windows(best, index, lags), key=lambda s: criterion(s, signals, _LAG_PRICE))
        orders = (replace(best, order=order) for order in _ORDERS if order <= widest.order)
        best = min(orders, key=lambda each: criterion(each, signals, _LAG_PRICE / 2))
    calm = _Criterion(series, widest, without_jumps_of=best)
    for index in range(inputs):
        # A controller's margins grow with the dead time, so chance must not shorten that.
        limit = calm(best, best.signals, _LAG_PRICE) + calm.strict
        later = _later_starts(best, index)
        best = next(each for each in later if calm(each, best.signals, _LAG_PRICE) <= limit)
    fewer = (
        replace(best, spans=tuple(span * (i != index) for i, span in enumerate(best.spans)))
        for index in range(inputs)
    )
    scores = np.array([criterion(each, best.signals, _LAG_PRICE / 2) for each in (best, *fewer)])
    return best, scores[1:] - scores[0]


def _windows(structure: Structure, index: int, lags: int) -> Iterator[Structure]:
    for delay in range(lags):
        for span in (span for span in (1, 2, 3, 4, 6, 8, 12, 16, 24) if delay + span <= lags):
            yield _with_window(structure, index, delay, span)


def _later_starts(structure: Structure, index: int) -> Iterator[Structure]:
    """With that input's window cut short at its start: the shortest first, and the whole last."""
    end = structure.delays[index] + structure.spans[index]
    for span in range(1, structure.spans[index] + 1):
        yield _with_window(structure, index, end - span, span)


def _with_window(structure: Structure, index: int, delay: int, span: int) -> Structure:
    delays, spans = list(structure.delays), list(structure.spans)
    delays[index], spans[index] = delay, span
    return replace(structure, delays=tuple(delays), spans=tuple(spans))


class _Criterion:
    """Akaike's, for any part of the widest structure, on the same rows for all."""

    def __init__(
        self, series: Sequence[Series], widest: Structure, without_jumps_of: Structure | None = None
    ) -> None:
        self._signals = widest.signals
        self._outputs = {lag: column for column, lag in enumerate(widest.output_lags)}
        self._inputs = {lag: len(self._outputs) + at for at, lag in enumerate(widest.input_lags)}
        columns = np.hstack(widest.rows(series))
        if without_jumps_of is not None:
            columns = columns[self._calm_rows(columns - columns.mean(axis=0), without_jumps_of)]
        columns -= columns.mean(axis=0)
        self._count = len(columns)
        self._known: dict[tuple[Structure, tuple[int, ...]], tuple[float, int]] = {}
        self.strict = 2 * math.log(self._count + 1)
        self._products = columns.T @ columns / self._count + _RIDGE * np.eye(columns.shape[1])

    def _places(
        self, structure: Structure, predicted: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        used = [self._outputs[lag] for lag in structure.output_lags]
        used += [self._inputs[lag] for lag in structure.input_lags]
        return used, [self._signals.index(signal) - len(self._signals) for signal in predicted]

    def _calm_rows(self, columns: Array, structure: Structure) -> Array:
        """A load that once jumps together with an action looks like a clear effect of that."""
        pasts, changes = (columns[:, each] for each in self._places(structure, structure.signals))
        misses = np.abs(changes - pasts @ np.linalg.lstsq(pasts, changes, rcond=None)[0])
        sizes = (misses / (np.median(misses, axis=0) + _RIDGE)).max(axis=1)
        calm: Array = sizes <= max(_JUMP, np.quantile(sizes, 1 - _MOST_JUMPS))
        return calm

    def __call__(self, structure: Structure, predicted: Sequence[int], price: float) -> float:
        key = structure, tuple(predicted)
        if key not in self._known:  # the search comes back to most of them
            self._known[key] = self._misfit(*key)
        misfit, used = self._known[key]
        crowding = self._count / max(self._count - used - 1, 0.1)
        return misfit + price * used * len(predicted) * crowding

    def _misfit(self, structure: Structure, predicted: Sequence[int]) -> tuple[float, int]:
        """Minus twice the log-likelihood, and how many columns that takes."""
        used, targets = self._places(structure, predicted)
        rows = self._products.take(used, axis=0)
        across = rows.take(targets, axis=1)
        explained = (across * np.linalg.solve(rows.take(used, axis=1), across)).sum(axis=0)
        variances = np.maximum(self._products[targets, targets] - explained, _RIDGE)
        return float(self._count * np.log(variances).sum()), len(used)

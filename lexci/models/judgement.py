"""How well a plant model predicts steps that it has not seen, beside a linear model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.models.dynamics import Dynamics
from lexci.models.identified import Roles
from lexci.models.structure import Series

_FOLDS, _LARGEST_FOLD = 4, 0.45  # the latter as a share of the steps
_AHEAD = 10  # steps: about as far as a controller has to look


class Run(NamedTuple):
    """Free runs over one held-out record, from the first step with a whole past."""

    record: Series
    first: int  # the number of the first predicted observation
    measured: Array  # (steps, predicted signals)
    model: Array
    linear: Array


class Judgement(NamedTuple):
    """Each array is a root mean square for each predicted signal, in its unit."""

    runs: list[Run]
    model: Array  # of the free runs' errors
    linear: Array
    deviation: Array  # of the measurements from their mean
    one_step: Array
    horizon: int
    ahead: Array  # of the errors `horizon` steps ahead
    change: Array  # of the measurements in that time

    @property
    def steps(self) -> int:
        return sum(len(run.measured) for run in self.runs)


def judge(
    roles: Roles, cases: Sequence[tuple[Dynamics, Sequence[Series], Sequence[Series]]]
) -> Judgement:
    """Each case is a model, the series that it has seen, and the records to run it on."""
    runs, models = [], []
    for dynamics, seen, records in cases:
        linear, first = dynamics.linear(seen), dynamics.structure.reach + 1
        for record in (each for each in records if len(each.inputs) >= first):
            series = roles.series(record)
            free = dynamics.free_run(series), dynamics.free_run(series, linear)
            runs.append(Run(record, first, series.outputs[first:], *free))
            models.append((dynamics, series))
    if not runs:
        raise DataError(f"a free run needs {first} steps, and no held-out episode has so many")
    horizon = min(_AHEAD, max(len(run.measured) for run in runs))
    near, far = (
        [dynamics.errors_ahead(series, steps) for dynamics, series in models]
        for steps in (1, horizon)
    )
    return Judgement(
        runs,
        model=_rms([run.model - run.measured for run in runs]),
        linear=_rms([run.linear - run.measured for run in runs]),
        deviation=np.vstack([run.measured for run in runs]).std(axis=0),
        one_step=_rms([errors for errors, _ in near]),
        horizon=horizon,
        ahead=_rms([errors for errors, _ in far]),
        change=_rms([changes for _, changes in far]),
    )


def folds_of(records: Sequence[Series]) -> Iterator[tuple[list[Series], list[Series]]]:
    """What to fit, and what to hold out: whole episodes or, of a few long ones, a quarter each."""
    lengths = np.array([len(each.inputs) for each in records])
    largest = max(lengths[fold::_FOLDS].sum() for fold in range(_FOLDS)) / lengths.sum()
    for fold in range(_FOLDS):
        if len(records) >= _FOLDS and largest < _LARGEST_FOLD:
            rest = [each for number, each in enumerate(records) if number % _FOLDS != fold]
            yield rest, list(records[fold::_FOLDS])
            continue
        rest, held = [], []
        for record, length in zip(records, lengths, strict=True):
            start, stop = length * fold // _FOLDS, length * (fold + 1) // _FOLDS
            rest += [record.part(0, start), record.part(stop, length)]
            held.append(record.part(start, stop))
        yield [each for each in rest if len(each.inputs)], held


def _rms(parts: Sequence[Array]) -> Array:
    result: Array = np.sqrt((np.vstack(parts) ** 2).mean(axis=0))
    return result

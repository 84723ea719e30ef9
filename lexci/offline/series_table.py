"""Makes rows of a tree of signals: side by side as a CSV has them, or by time as an MDF file."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.offline import logs
from lexci.offline.channel_table import RECORDS, read_channels
from lexci.offline.series import ClockTimes, Series, SeriesTree, as_seconds
from lexci.offline.table import Role, Rows
from lexci.offline.time_grid import NEAR


def read_series(
    tree: SeriesTree, mapping: RecordingMap, began: float = 0.0
) -> Iterator[tuple[Spec, Upload]]:
    """`began` is the Unix time from which the signals' own times count, or 0."""
    path, time = tree.path, mapping.time
    roles = logs.columns_of(mapping.model_copy(update={"time": None}))
    signals = {name: tree.find(name) for name in roles}
    for name, series in signals.items():
        if series.values[:1].dtype.kind not in "biuf" and roles[name] != "label":
            raise DataError(f"{path}, signal {series.name}: holds no real numbers")
    untimed = [series for series in signals.values() if series.times is None]
    if time and (untimed or tree.matches(time)):
        clocks = {name: tree.find(time, near=series) for name, series in signals.items()}
        clock = next(iter(clocks.values()))
        began *= clock.values[:1].dtype.kind == "M"  # other times count from anywhere
        timed = _with_times(path, signals, clocks, began)
        if set(clocks.values()) == {clock} and _are_rows(timed, clock, mapping):
            return logs.Log(_Columns(path, {**signals, time: clock}), mapping).read()
        signals = timed
    elif len(untimed) == len(signals):
        return logs.Log(_Columns(path, signals), mapping).read()
    elif untimed:
        problem = f"is missing; in {path}, {untimed[0].name} has no times, and other signals have"
        raise mapping.error("time", problem)
    if (period := mapping.period) is None:
        raise mapping.error("period", f"is missing; {path} has times, so state a step's seconds")
    if (1 + NEAR) * period < (least := min(map(_interval, signals.values()))) < np.inf:
        problem = f"no signal is sampled more often than every {least:.4g} s"
        raise DataError(f"{path}: {problem}, but period is {period:g}")
    return read_channels(path, lambda name: _Samples(signals[name]), began, mapping, period)


def _with_times(
    path: Path, signals: dict[str, Series], clocks: dict[str, Series], began: float
) -> dict[str, Series]:
    """The map's `time` counts for each signal that has as many samples."""
    timed = dict(signals)
    for name, series in signals.items():
        clock = clocks[name]
        if clock.values[:1].dtype.kind not in "iufmM":
            raise DataError(f"{path}, signal {clock.name}: holds neither numbers nor dates")
        if len(series.values) == len(clock.values):
            timed[name] = replace(series, times=ClockTimes(clock, began))
        elif series.times is None:
            raise _unequal(path, series, clock)
    return timed


def _are_rows(signals: dict[str, Series], clock: Series, mapping: RecordingMap) -> bool:
    """Whether each sample is a step, and they do not just come faster than the steps."""
    assert mapping.period
    if any(len(series.values) != len(clock.values) for series in signals.values()):
        return False
    faster = _interval(next(iter(signals.values()))) < (1 - NEAR) * mapping.period
    return not faster or bool(mapping.next_observations)


def _interval(series: Series) -> float:
    assert series.times is not None
    apart = np.diff(series.times[:RECORDS])
    return float(np.median(apart[apart > 0])) if (apart > 0).any() else np.inf


def _unequal(path: Path, one: Series, other: Series) -> DataError:
    counts = f"{one.name} has {len(one.values):,} samples, and {other.name} {len(other.values):,}"
    return DataError(f"{path}: {counts}; without times of their own, signals need equally many")


class _Samples:
    """NaN is how these files mark a sample that is missing."""

    def __init__(self, series: Series) -> None:
        self._series = series
        self.name, self.unit, self.count = series.name, series.unit, len(series.values)
        self.invalid: Counter[str] = Counter()

    def read(self, start: int, count: int) -> tuple[Array, Array, Array]:
        assert self._series.times is not None
        part = slice(start, start + count)
        values = self._series.values[part]
        valid = ~np.isnan(values) if values.dtype.kind == "f" else np.ones(len(values), bool)
        self.invalid["NaN"] += int(np.sum(~valid))
        return self._series.times[part], values, valid


class _Columns:
    def __init__(self, path: Path, signals: dict[str, Series]) -> None:
        self.path, self._signals, self.names = path, signals, list(signals)
        first, *others = signals.values()
        self._count = len(first.values)
        for other in others:
            if len(other.values) != self._count:
                raise _unequal(path, first, other)

    def unit(self, name: str) -> str:
        return self._signals[name].unit

    def where(self, place: float, name: str) -> str:
        signal = f", signal {self._signals[name].name}" if name else ""
        return f"{self.path}, sample {int(place)}{signal}"

    def read(self, roles: Mapping[str, Role]) -> Iterator[Rows]:
        for start in range(0, self._count, RECORDS):
            stop, columns = min(start + RECORDS, self._count), {}
            for name, role in roles.items():
                values = self._signals[name].values[start:stop]
                if role == "time":
                    columns[name] = as_seconds(values, self.unit(name))
                else:
                    columns[name] = values.astype(object if role == "label" else np.float64)
            yield Rows(np.arange(start, stop) + 1, columns)

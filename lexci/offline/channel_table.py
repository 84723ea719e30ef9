"""Channels that each have times of their own, whatever their rates, as one table."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.core.text import printable
from lexci.offline.logs import Log
from lexci.offline.table import Role, Rows

log = logging.getLogger(__name__)

_TIME = "\0time"  # asks for the rows' own times, by a name that no channel has

RECORDS = 2**16  # read at once

_ROWS = 8192
_SLACK = 1e-6  # seconds by which rounding may put a sample after the row that it belongs to
_STALE = 3  # usual intervals, after which a measured channel has dropped out


class Samples(Protocol):
    name: str
    unit: str
    count: int
    invalid: Counter[str]  # what has been read that is no measurement, by its name

    def read(self, start: int, count: int) -> tuple[Array, Array, Array]:
        """Times, values and validity."""


def read_channels(
    path: Path, find: Callable[[str], Samples], began: float, mapping: RecordingMap, period: float
) -> Iterator[tuple[Spec, Upload]]:
    """`began` is the Unix time from which the samples' times count, or 0."""
    clock = (*mapping.continuous_actions, *mapping.actions)[0]
    table = _ChannelTable(path, find, began, clock, period)
    return Log(table, mapping.model_copy(update={"time": _TIME})).read()


class _Channel:
    """A window that moves forward through one channel."""

    def __init__(self, samples: Samples, role: Role, where: str) -> None:
        self._where, self._role = where, role
        self.samples = samples
        self._blocks = (samples.read(at, RECORDS) for at in range(0, samples.count, RECORDS))
        self._ends = np.empty(0)  # when an invalid sample follows on each valid one, or infinity
        self.times, self._values = np.empty(0), np.empty(0, object if role == "label" else float)
        while len(self.times) < 100 and self.extend():
            pass
        if not len(self.times) and role != "event":
            why = f" ({self.invalid})" if self.invalid else ""
            raise DataError(f"{where}: has no valid sample{why}")
        self.interval = float(np.median(np.diff(self.times))) if len(self.times) > 1 else np.inf

    @property
    def invalid(self) -> str:
        """The samples so far that are no measurements, for a message."""
        counts = (+self.samples.invalid).most_common(5)
        return printable("; ".join(f"{name}: {count:,}" for name, count in counts))

    def extend(self) -> bool:
        if (block := next(self._blocks, None)) is None:
            return False
        times, values, valid = block
        if values.ndim != 1 or values.dtype.kind not in (
            "biufSUO" if self._role == "label" else "biuf"
        ):
            raise DataError(f"{self._where}: holds text or arrays, not one number a sample")
        ends = np.append(np.where(valid, np.inf, times), np.inf)
        self._ends[-1:] = np.minimum(self._ends[-1:], ends[0])
        self._ends = np.concatenate([self._ends, ends[1:][valid]])
        self.times = np.concatenate([self.times, times[valid]])
        self._values = np.concatenate([self._values, values[valid].astype(self._values.dtype)])
        if len(back := np.flatnonzero(~(np.diff(self.times) >= 0))):
            raise DataError(f"{self._where}: time runs backwards after {self.times[back[0]]:g} s")
        return True

    def at(self, times: Array, earlier: float, period: float) -> tuple[Array, Array]:
        """The last value at each time, and whether it counts. `earlier` is the row before's."""
        while (not len(self.times) or self.times[-1] <= times[-1] + _SLACK) and self.extend():
            pass
        seen = np.searchsorted(self.times, np.concatenate([[earlier], times]) + _SLACK, "right")
        if self._role == "event":  # a pulse between two rows is not lost
            count = np.concatenate([[0], np.cumsum(np.nan_to_num(self._values) != 0)])
            values, valid = (np.diff(count[seen]) > 0) * 1.0, np.ones(len(times), bool)
        else:
            last = (seen[1:] - 1).clip(min=0)
            values, valid = self._values[last], seen[1:] > 0
            recent = times - self.times[last] <= max(_STALE * self.interval, period)
            ended = self._ends[last] <= times + _SLACK
            if self._role == "measured":
                valid &= recent & ~(ended & np.isinf(self.interval))
            else:  # it holds until it changes, and its interval may be of any length
                valid &= ~ended | (times - self.times[last] <= _STALE * period + _SLACK)
        keep = slice(max(seen[-1] - 1, 0), None)
        self.times, self._values = self.times[keep], self._values[keep]
        self._ends = self._ends[keep]
        return values, valid


class _ChannelTable:
    """A row has each channel's last sample, so it holds nothing that was measured later.

    Rows are at the samples of `clock` if that channel runs at the period, and else on a grid.
    """

    def __init__(
        self, path: Path, find: Callable[[str], Samples], began: float, clock: str, period: float
    ) -> None:
        self.path, self._find, self._began = path, find, began
        self._clock, self._period = clock, period
        self.names: list[str] = []  # only an export is asked for them
        self._units: dict[str, str] = {}

    def unit(self, name: str) -> str:
        return self._units[name]

    def where(self, place: float, name: str) -> str:
        channel = f", channel {name}" if name not in ("", _TIME) else ""
        return f"{self.path}, at {place:.9g} s{channel}"

    def read(self, roles: Mapping[str, Role]) -> Iterator[Rows]:
        channels = {name: self._open(name, role) for name, role in roles.items() if name != _TIME}
        self._units = {name: channel.samples.unit for name, channel in channels.items()}
        earlier = -np.inf
        lacking: Counter[str] = Counter()
        for times in self._times(roles):
            columns, valid = {_TIME: self._began + times}, np.ones(len(times), bool)
            for name, channel in channels.items():
                columns[name], counts = channel.at(times, earlier, self._period)
                valid &= counts
                lacking[name] += np.sum(~counts)
            earlier = times[-1]
            if valid.any():
                yield Rows(times, columns)[valid]
        for name, channel in channels.items():
            if channel.invalid:
                problem = f"samples of {name} that are no measurements are passed over"
                log.warning("%s: %s (%s)", self.path, problem, channel.invalid)
        for name, rows in lacking.items():
            if rows > 1:  # groups seldom start at the same instant
                log.warning(
                    "%s: left out %d rows with no recent sample of %s", self.path, rows, name
                )

    def _open(self, name: str, role: Role) -> _Channel:
        samples = self._find(name)
        return _Channel(samples, role, f"{self.path}, channel {samples.name}")

    def _times(self, roles: Mapping[str, Role]) -> Iterator[Array]:
        clock, period = self._open(self._clock, "measured"), self._period
        if abs(clock.interval - period) <= 0.05 * period:
            times = clock.times
            while len(times):
                yield (times := times[:_ROWS])
                clock.at(times, times[0], period)  # moves its window on
                times = clock.times[clock.times > times[-1]]
            return
        first = clock.times[0]
        measured = [name for name, role in roles.items() if role == "measured"]
        if measured and self._clock not in measured:  # a choice holds beyond its last sample
            clock = self._open(measured[0], "measured")
        for start in itertools.count(0, _ROWS):
            times = first + period * np.arange(start, start + _ROWS)
            clock.at(times, times[0], period)
            if len(inside := times[times <= clock.times[-1] + _SLACK]):
                yield inside
            if len(inside) < _ROWS:
                return

"""The channels of an MDF file, whatever their rates, as one table."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.text import printable
from lexci.offline.mdf_samples import ChannelReader
from lexci.offline.table import Role, Rows, find_column

log = logging.getLogger(__name__)

TIME = "\0time"  # asks for the rows' own times, by a name that no channel has

RECORDS = 2**16  # read at once

_Place = tuple[int, int]  # of a channel: its group, and its index there

_ROWS = 8192
_SLACK = 1e-6  # seconds by which rounding may put a sample after the row that it belongs to
_STALE = 3  # usual intervals, after which a measured channel has dropped out


class _Channel:
    """A window that moves forward through one channel."""

    def __init__(self, mdf: Any, group: int, index: int, role: Role, where: str) -> None:
        self._where, self._role = where, role
        records = mdf.groups[group].channel_group.cycles_nr
        self.samples = ChannelReader(mdf, group, index)
        self._blocks = (self.samples.read(at, RECORDS) for at in range(0, records, RECORDS))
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
            "biufSU" if self._role == "label" else "biuf"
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


class MdfTable:
    """A row has each channel's last sample, so it holds nothing that was measured later.

    Rows are at the samples of `clock` if that channel runs at the period, and else on a grid.
    """

    def __init__(self, path: Path, mdf: Any, clock: str, period: float) -> None:
        self.path, self._mdf, self._clock, self._period = path, mdf, clock, period
        self.names = list(mdf.channels_db)
        self._units: dict[str, str] = {}

    def unit(self, name: str) -> str:
        return self._units[name]

    def where(self, place: float, name: str) -> str:
        channel = f", channel {name}" if name not in ("", TIME) else ""
        return f"{self.path}, at {place:.9g} s{channel}"

    def read(self, roles: Mapping[str, Role]) -> Iterator[Rows]:
        channels = {name: self._open(name, role) for name, role in roles.items() if name != TIME}
        self._units = {name: channel.samples.unit for name, channel in channels.items()}
        began = self._mdf.header.start_time.timestamp()
        earlier = -np.inf
        lacking: Counter[str] = Counter()
        for times in self._times():
            columns, valid = {TIME: began + times}, np.ones(len(times), bool)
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
        found, places = self._find(name)
        filled = [at for at in places if self._mdf.groups[at[0]].channel_group.cycles_nr] or places
        if len(filled) > 1:
            problem = f"{len(filled)} channels are named {found}"
            raise DataError(f"{self.path}: {problem}; {self._choice(filled)}")
        return _Channel(self._mdf, *filled[0], role, f"{self.path}, channel {found}")

    def _find(self, name: str) -> tuple[str, list[_Place]]:
        """By the channel's own name, or else by one like GROUP.CHANNEL."""
        try:
            found = self.names[find_column(name, self.names, str(self.path), "channel")]
            return found, sorted(set(self._mdf.channels_db[found]))
        except DataError:
            if "." not in name:
                raise
        places: dict[str, set[_Place]] = {}
        for own, all_places in self._mdf.channels_db.items():
            for place in all_places:
                for full in (own, *(f"{group}.{own}" for group in self._groups(place))):
                    places.setdefault(full, set()).add(place)
        found = list(places)[find_column(name, list(places), str(self.path), "channel")]
        return found, sorted(places[found])

    def _groups(self, place: _Place) -> list[str]:
        """What may stand before a channel's name: its group's name or number, or a source."""
        group = self._mdf.groups[place[0]]
        about, channel = group.channel_group, group.channels[place[1]]
        names = [getattr(about, "acq_name", "")]
        for source in filter(None, (getattr(about, "acq_source", None), channel.source)):
            names += [source.name, source.path]
        return [*filter(None, names), str(place[0])]

    def _choice(self, places: list[_Place]) -> str:
        """The names that tell channels of one name apart."""
        groups = [self._groups(place) for place in places]
        counts = Counter(name for names in groups for name in set(names))
        own = self._mdf.groups[places[0][0]].channels[places[0][1]].name
        unique = [next((name for name in names if counts[name] == 1), None) for names in groups]
        options = " or ".join(f"{name}.{own}" for name in unique[:8] if name)
        return printable(f"in the map, write {options}") if options else "rename all but one"

    def _times(self) -> Iterator[Array]:
        clock, period = self._open(self._clock, "measured"), self._period
        if abs(clock.interval - period) <= 0.05 * period:
            times = clock.times
            while len(times):
                yield (times := times[:_ROWS])
                clock.at(times, times[0], period)  # moves its window on
                times = clock.times[clock.times > times[-1]]
            return
        first = clock.times[0]
        for start in itertools.count(0, _ROWS):
            times = first + period * np.arange(start, start + _ROWS)
            clock.at(times, times[0], period)
            if len(inside := times[times <= clock.times[-1] + _SLACK]):
                yield inside
            if len(inside) < _ROWS:
                return
